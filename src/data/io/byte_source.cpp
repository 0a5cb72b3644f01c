#include "byte_source.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <vector>

#include "lockstep/base/error.h"

namespace lockstep::data {
namespace {

constexpr unsigned kPieceBytes = 1U << 16U;
/// Text packs 3 to 10 times, and gzip at most 1,032 times. A small file may expand as it likes.
constexpr std::int64_t kMaxExpansion = 200;
constexpr std::int64_t kFreeBytes = std::uint64_t{256} << 20U;

[[noreturn]] void fail_to_read(const fs::path& path) {
  const std::string reason = std::generic_category().message(errno);
  throw InputError("cannot read {}: {}", path.string(), reason);
}

}  // namespace

ByteSource::ByteSource(const fs::path& path, Heartbeat heartbeat, std::string digest)
    : raw_(File::open(path)),
      heartbeat_(std::move(heartbeat)),
      file_(gzdopen(::fcntl(raw_.descriptor(), F_DUPFD_CLOEXEC, 0), "rb"), gzclose),
      digest_(std::move(digest)) {
  if (!file_) fail_to_read(path);
}

bool ByteSource::read(std::string& out) {
  heartbeat_();
  const std::size_t before = out.size();
  out.resize(before + kPieceBytes);
  const int count = gzread(file_.get(), out.data() + before, kPieceBytes);
  int status = Z_OK;
  gzerror(file_.get(), &status);
  if (status == Z_ERRNO) fail_to_read(raw_.path());
  if (status != Z_OK) {
    throw InputError("{}: the gzip data is {}; copy or download the file again",
                     raw_.path().string(), status == Z_BUF_ERROR ? "truncated" : "damaged");
  }
  if (const std::int64_t unpacked = gztell(file_.get());
      unpacked > kFreeBytes && unpacked > kMaxExpansion * gzoffset(file_.get())) {
    throw InputError(
        "{}: the gzip data expands beyond the limit of {} times its size, as ordinary text does "
        "not; if it is right, unpack it first",
        raw_.path().string(), kMaxExpansion);
  }
  out.resize(before + count);
  if (!digest_.empty()) check_digest(std::string_view(out).substr(before));
  return count > 0;
}

void ByteSource::check_digest(std::string_view piece) {
  if (gzdirect(file_.get()) != 0) {
    hasher_.add(std::as_bytes(std::span(piece)));
  } else {
    // zlib does not show the packed bytes, so they are read again right behind it, through the same
    // descriptor. At the end, that includes any padding, which zlib ignores.
    const std::uint64_t end = piece.empty() ? raw_.size() : ::lseek(raw_.descriptor(), 0, SEEK_CUR);
    for (std::vector<std::byte> packed; packed_bytes_hashed_ < end;) {
      packed.resize(std::min<std::uint64_t>(end - packed_bytes_hashed_, kPieceBytes));
      raw_.read_at(packed_bytes_hashed_, packed);
      hasher_.add(packed);
      packed_bytes_hashed_ += packed.size();
    }
  }
  if (piece.empty() && hasher_.hex() != digest_) throw FileChanged(raw_.path());
}

}  // namespace lockstep::data

#include "byte_source.h"

#include <cerrno>
#include <system_error>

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

ByteSource::ByteSource(fs::path path, Heartbeat heartbeat)
    : path_(std::move(path)),
      heartbeat_(std::move(heartbeat)),
      file_(gzopen(path_.c_str(), "rbe"), gzclose) {
  if (!file_) fail_to_read(path_);
}

bool ByteSource::read(std::string& out) {
  heartbeat_();
  const std::size_t before = out.size();
  out.resize(before + kPieceBytes);
  const int count = gzread(file_.get(), out.data() + before, kPieceBytes);
  int status = Z_OK;
  gzerror(file_.get(), &status);
  if (status == Z_ERRNO) fail_to_read(path_);
  if (status != Z_OK) {
    throw InputError("{}: the gzip data is {}; copy or download the file again", path_.string(),
                     status == Z_BUF_ERROR ? "cut off" : "damaged");
  }
  if (const std::int64_t unpacked = gztell(file_.get());
      unpacked > kFreeBytes && unpacked > kMaxExpansion * gzoffset(file_.get())) {
    throw InputError(
        "{}: the gzip data expands beyond the limit of {} times its size, as ordinary text does "
        "not; if it is right, unpack it first",
        path_.string(), kMaxExpansion);
  }
  out.resize(before + count);
  return count > 0;
}

}  // namespace lockstep::data

#include "byte_source.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>
#include <vector>

#include "input_error.h"

namespace lockstep::data {
namespace {

constexpr unsigned kPieceBytes = 1U << 16U;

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
  if (decompressor_) return read_through_decompressor(out);
  const std::size_t before = out.size();
  const bool more = read_through_zlib(out);
  if (std::exchange(started_, true) || gzdirect(file_.get()) == 0) return more;
  decompressor_ = Decompressor::recognise(std::string_view(out).substr(before));
  if (!decompressor_) return more;
  packed_ = out.substr(before);
  out.resize(before);
  return read_through_decompressor(out);
}

bool ByteSource::read_through_decompressor(std::string& out) {
  const std::size_t before = out.size();
  out.resize(before + kPieceBytes);
  std::span<char> room = std::span(out).subspan(before);
  while (!room.empty()) {
    heartbeat_();
    if (packed_.empty()) read_through_zlib(packed_);
    std::string_view rest = packed_;
    try {
      const std::size_t written = decompressor_->unpack(rest, room);
      room = room.subspan(written);
      if (written == 0 && rest.size() == packed_.size()) {
        if (rest.empty() && decompressor_->is_complete()) break;
        throw InputError("truncated; copy or download the file again");
      }
    } catch (const InputError& error) {
      throw InputError("{}: the {} data is {}", raw_.path().string(), decompressor_->name(),
                       error.what());
    }
    packed_.erase(0, packed_.size() - rest.size());
  }
  out.resize(out.size() - room.size());
  unpacked_bytes_ += out.size() - before;
  check_expansion(decompressor_->name(), unpacked_bytes_, gztell(file_.get()));
  return out.size() > before;
}

void ByteSource::check_expansion(std::string_view format, std::uint64_t unpacked,
                                 std::uint64_t packed) const {
  if (unpacked <= kFreelyExpandedBytes || unpacked <= kMaxExpansion * packed) return;
  throw InputError(
      "{}: the {} data expands beyond the limit of {} times its size, as ordinary text does not; "
      "if it is right, unpack it first",
      raw_.path().string(), format, kMaxExpansion);
}

bool ByteSource::read_through_zlib(std::string& out) {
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
  check_expansion("gzip", gztell(file_.get()), gzoffset(file_.get()));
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

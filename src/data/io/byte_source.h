#pragma once

#include <zlib.h>

#include <memory>
#include <stdexcept>
#include <string>

#include "decompressor.h"
#include "lockstep/base/files.h"
#include "lockstep/base/hash.h"

namespace lockstep::data {

/// Not an Error, so that no reader takes it for a fault in the file's content.
class FileChanged : public std::runtime_error {
 public:
  explicit FileChanged(const fs::path& path)
      : std::runtime_error(path.string() + " changed while it was being read") {}
};

/// A file's bytes, piece by piece; gzip, zstd, bzip2 and xz are recognised by their content, and
/// unpacked.
class ByteSource {
 public:
  /// With a `digest` from `hash_file`, the end of any other content throws FileChanged.
  ByteSource(const fs::path& path, Heartbeat heartbeat, std::string digest = {});

  /// Appends the next piece to `out`. False at the end.
  bool read(std::string& out);

 private:
  /// As zlib gives them, which passes on all but gzip unchanged.
  bool read_through_zlib(std::string& out);
  bool read_through_decompressor(std::string& out);
  void check_expansion(std::string_view format, std::uint64_t unpacked, std::uint64_t packed) const;
  void check_digest(std::string_view piece);

  File raw_;
  Heartbeat heartbeat_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
  std::string digest_;
  Hasher hasher_;
  std::uint64_t packed_bytes_hashed_ = 0;

  bool started_ = false;
  std::unique_ptr<Decompressor> decompressor_;
  /// Read, but not yet given to the decompressor.
  std::string packed_;
  std::uint64_t unpacked_bytes_ = 0;
};

}  // namespace lockstep::data

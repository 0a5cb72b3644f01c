#pragma once

#include <zlib.h>

#include <memory>
#include <string>

#include "lockstep/base/files.h"

namespace lockstep::data {

/// A file's bytes, piece by piece; gzip is recognised by its content and unpacked.
class ByteSource {
 public:
  ByteSource(fs::path path, Heartbeat heartbeat);

  /// Appends the next piece to `out`. False at the end.
  bool read(std::string& out);

 private:
  fs::path path_;
  Heartbeat heartbeat_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
};

}  // namespace lockstep::data

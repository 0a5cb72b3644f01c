#pragma once

#include <string>
#include <string_view>

#include "lockstep/base/files.h"

namespace lockstep {

/// A file of whole records. A failed write does not end the run: the records wait in memory and go
/// out with the next one.
class AppendLog {
 public:
  explicit AppendLog(const fs::path& path) : file_(File::append(path)), size_(file_.size()) {}

  void append(std::string_view record);
  /// Makes all records durable, or throws.
  void sync();

 private:
  void write_pending();

  File file_;
  std::uint64_t size_;
  std::string pending_;
};

}  // namespace lockstep

#pragma once

#include <string>
#include <string_view>

#include "lockstep/base/files.h"

namespace lockstep {

/// An append-only file that never keeps a partial record. A failed write does not end the run: the
/// records stay in memory and are retried with the next append.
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

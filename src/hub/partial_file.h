#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "lockstep/base/files.h"

namespace lockstep {

/// A download that grows on disk across connections and runs, and logs its progress in whole lines.
class PartialFile {
 public:
  PartialFile(const fs::path& path, std::string label, std::optional<std::uint64_t> total);

  [[nodiscard]] std::uint64_t size() const { return size_; }
  void append(std::string_view bytes);
  void clear();
  void sync() { file_.sync(); }

 private:
  using Clock = std::chrono::steady_clock;

  void log_progress();

  File file_;
  std::string label_;
  std::optional<std::uint64_t> total_;
  std::uint64_t size_;
  Clock::time_point last_line_ = Clock::now();
  std::uint64_t bytes_since_line_ = 0;
};

}  // namespace lockstep

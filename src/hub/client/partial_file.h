#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "lockstep/base/files.h"

namespace lockstep {

/// A resumable download on disk. It logs progress as plain lines rather than as a progress bar.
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
  Clock::time_point last_log_ = Clock::now();
  std::uint64_t bytes_since_log_ = 0;
};

}  // namespace lockstep

#include "partial_file.h"

#include <spdlog/spdlog.h>

#include "lockstep/base/error.h"

namespace lockstep {
namespace {

constexpr std::chrono::seconds kLogInterval{5};

std::string format_size(std::uint64_t bytes) {
  if (bytes < 1000) return fmt::format("{} B", bytes);
  const auto value = static_cast<double>(bytes);
  return value < 1e6 ? fmt::format("{:.1f} kB", value / 1e3)
                     : fmt::format("{:.1f} MB", value / 1e6);
}

}  // namespace

PartialFile::PartialFile(const fs::path& path, std::string label,
                         std::optional<std::uint64_t> total)
    : file_(File::append(path)), label_(std::move(label)), total_(total), size_(file_.size()) {
  if (!total_ || size_ > *total_) clear();
  spdlog::info("downloading {}{}{}", label_, total_ ? " (" + format_size(*total_) + ")" : "",
               size_ > 0 ? ", resuming at " + format_size(size_) : "");
}

void PartialFile::append(std::string_view bytes) {
  if (total_ && size_ + bytes.size() > *total_) {
    clear();
    throw InputError("the server sends more of {} than the {} bytes it announced", label_, *total_);
  }
  file_.write(bytes);
  size_ += bytes.size();
  bytes_since_log_ += bytes.size();
  if (Clock::now() - last_log_ >= kLogInterval) log_progress();
}

void PartialFile::clear() {
  fs::resize_file(file_.path(), 0);
  size_ = 0;
}

void PartialFile::log_progress() {
  const std::chrono::duration<double> elapsed = Clock::now() - last_log_;
  const double rate = static_cast<double>(bytes_since_log_) / elapsed.count();
  std::string line = fmt::format("{}: {}", label_, format_size(size_));
  if (total_) {
    line += fmt::format(" of {}, {:.0f} s left", format_size(*total_),
                        static_cast<double>(*total_ - size_) / rate);
  }
  spdlog::info("{} at {}/s", line, format_size(static_cast<std::uint64_t>(rate)));
  last_log_ = Clock::now();
  bytes_since_log_ = 0;
}

}  // namespace lockstep

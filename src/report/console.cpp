#include "lockstep/report/console.h"

#include <fmt/chrono.h>
#include <spdlog/details/os.h>
#include <spdlog/sinks/base_sink.h>
#include <spdlog/spdlog.h>

#include <cstdio>
#include <mutex>
#include <optional>

#include "lockstep/base/error.h"
#include "lockstep/base/files.h"
#include "lockstep/report/format.h"

namespace lockstep {
namespace {

class LogSink final : public spdlog::sinks::base_sink<std::mutex> {
 public:
  void open(const fs::path& path) {
    const std::scoped_lock lock(mutex_);
    file_ = File::append(path);
    write_backlog();
  }

  std::vector<std::string> warnings() {
    const std::scoped_lock lock(mutex_);
    std::vector<std::string> all = warnings_;
    if (warnings_omitted_ > 0) {
      all.insert(all.begin() + kWarningsAtEachEnd,
                 fmt::format("({} in the log)", format_count(warnings_omitted_, "more warning")));
    }
    return all;
  }

 private:
  static constexpr std::ptrdiff_t kWarningsAtEachEnd = 50;

  void sink_it_(const spdlog::details::log_msg& message) override {
    const char* label = "";
    if (message.level == spdlog::level::warn) label = "WARNING: ";
    if (message.level >= spdlog::level::err) label = "ERROR: ";
    const std::tm time = spdlog::details::os::localtime(spdlog::log_clock::to_time_t(message.time));
    const std::string line = fmt::format("{:%H:%M:%S} {}{}\n", time, label, message.payload);
    std::fwrite(line.data(), 1, line.size(), stderr);
    backlog_ += fmt::format("{:%Y-%m-%d} {}", time, line);
    write_backlog();
    if (message.level == spdlog::level::warn) keep_warning(message.payload);
  }

  void keep_warning(spdlog::string_view_t text) {
    warnings_.emplace_back(text.data(), text.size());
    if (std::ssize(warnings_) <= 2 * kWarningsAtEachEnd) return;
    warnings_.erase(warnings_.begin() + kWarningsAtEachEnd);
    ++warnings_omitted_;
  }

  void flush_() override { std::fflush(stderr); }

  void write_backlog() {
    if (!file_) return;
    try {
      file_->write(std::exchange(backlog_, ""));
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
      // A full disk must not end the run here: stderr has the line, and the next save reports it.
    }
  }

  std::optional<File> file_;
  std::string backlog_;
  std::vector<std::string> warnings_;
  std::int64_t warnings_omitted_ = 0;
};

/// Null before start_logging.
LogSink* own_sink() {
  for (const spdlog::sink_ptr& sink : spdlog::default_logger()->sinks()) {
    if (auto* own = dynamic_cast<LogSink*>(sink.get())) return own;
  }
  return nullptr;
}

}  // namespace

void start_logging() {
  spdlog::set_default_logger(
      std::make_shared<spdlog::logger>("lockstep", std::make_shared<LogSink>()));
}

void log_errors_only() { spdlog::set_level(spdlog::level::err); }

void copy_log_to(const fs::path& file) {
  if (LogSink* sink = own_sink()) sink->open(file);
}

std::vector<std::string> logged_warnings() {
  LogSink* sink = own_sink();
  return sink != nullptr ? sink->warnings() : std::vector<std::string>();
}

}  // namespace lockstep

#include "lockstep/report/append_log.h"

#include <spdlog/spdlog.h>

#include "lockstep/base/error.h"

namespace lockstep {

void AppendLog::append(std::string_view record) {
  const bool was_failing = !pending_.empty();
  pending_ += record;
  try {
    write_pending();
  } catch (const Error& error) {
    if (!was_failing) spdlog::warn("{}; training continues", error.what());
  }
}

void AppendLog::sync() {
  write_pending();
  file_.sync();
}

void AppendLog::write_pending() {
  try {
    file_.write(pending_);
  } catch (const Error&) {
    std::error_code ignored;
    fs::resize_file(file_.path(), size_, ignored);
    throw;
  }
  size_ += std::exchange(pending_, "").size();
}

}  // namespace lockstep

#include "line_reader.h"

#include "input_error.h"

namespace lockstep::data {

bool LineReader::next(std::string_view& line) {
  std::size_t end = buffer_.find('\n', start_);
  while (end == std::string::npos) {
    buffer_.erase(0, start_);
    start_ = 0;
    const std::size_t searched = buffer_.size();
    if (searched > kMaxRecordBytes) {
      fail_at(path_, number_ + 1, "the line is longer than the limit of {} MiB",
              kMaxRecordMebibytes);
    }
    if (!source_.read(buffer_)) {
      if (buffer_.empty()) return false;
      buffer_ += '\n';
    }
    end = buffer_.find('\n', searched);
  }
  line = std::string_view(buffer_).substr(start_, end - start_);
  start_ = end + 1;
  ++number_;
  return true;
}

}  // namespace lockstep::data

#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "byte_source.h"

namespace lockstep::data {

bool is_utf8(ByteSource source);

/// Where a file is UTF-8 and where it is not. A line number of 0 means that there is none.
struct Utf8Survey {
  /// ASCII does not count.
  std::int64_t first_utf8_line = 0;
  std::int64_t first_invalid_line = 0;
  std::size_t bytes = 0;
  std::size_t invalid_bytes = 0;
  /// The piece of the file that has the first invalid byte.
  std::string sample;
};

/// Far slower than `is_utf8`.
Utf8Survey survey_utf8(ByteSource source);

}  // namespace lockstep::data

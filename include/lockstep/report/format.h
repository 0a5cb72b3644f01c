#pragma once

#include <cstdint>
#include <string>

namespace lockstep {

/// "1,234,567"
std::string format_count(std::int64_t count);
/// "1 rank", "1,024 ranks"
std::string format_count(std::int64_t count, std::string_view noun);
/// "512 MB", "2.3 GB", in powers of 1024.
std::string format_bytes(std::int64_t bytes);
/// "4.2 s", "3m 05s", "2h 10m"
std::string format_duration(double seconds);

}  // namespace lockstep

#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "lockstep/base/heartbeat.h"

namespace lockstep {

/// Calls `visit(number, line)` for each line, as UTF-8 without its end. The file may be compressed
/// and encoded as data files may. A pipe, which can be read only once, must be plain UTF-8.
void for_each_line(const std::filesystem::path& path, const std::string& encoding,
                   const Heartbeat& heartbeat,
                   const std::function<void(std::int64_t, std::string_view)>& visit);

}  // namespace lockstep

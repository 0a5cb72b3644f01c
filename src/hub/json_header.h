#pragma once

#include <nlohmann/json.hpp>
#include <string_view>

namespace lockstep {

/// The JSON of a safetensors header or a shard index; a discarded value when it is not JSON. What
/// is past the limits on size and nesting throws FormatError before it takes any memory.
nlohmann::json parse_json_header(std::string_view text);

}  // namespace lockstep

#pragma once

#include <nlohmann/json.hpp>
#include <string_view>

namespace lockstep {

/// The JSON of a safetensors header or a shard index; a discarded value when it is not JSON. Input
/// over the size or nesting limits throws FormatError before the tree is allocated.
nlohmann::json parse_json_header(std::string_view text);

}  // namespace lockstep

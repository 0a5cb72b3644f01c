#pragma once

#include <nlohmann/json.hpp>

namespace lockstep {

/// Throws nlohmann's type_error for a float, which `get` would cast: that is undefined for 1e30.
template <class Integer = std::int64_t>
Integer json_integer(const nlohmann::json& value) {
  constexpr int kWrongType = 302;
  if (value.is_number_float()) {
    throw nlohmann::json::type_error::create(kWrongType, value.dump() + " is not an integer",
                                             &value);
  }
  return value.get<Integer>();
}

}  // namespace lockstep

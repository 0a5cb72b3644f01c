#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "lockstep/base/environment.h"

namespace lockstep {

/// The value of the first of these variables that is set and not empty.
inline std::optional<std::string> first_set(const Environment& environment,
                                            std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (auto value = environment.get(name); value && !value->empty()) return value;
  }
  return std::nullopt;
}

}  // namespace lockstep

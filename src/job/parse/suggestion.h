#pragma once

#include <optional>
#include <span>
#include <string_view>

namespace lockstep {

/// The candidate that `text` is most likely a typo of, if any is close.
std::optional<std::string_view> nearest(std::string_view text,
                                        std::span<const std::string_view> candidates);

}  // namespace lockstep

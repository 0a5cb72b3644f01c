#pragma once

#include <optional>
#include <string_view>

namespace lockstep::data {

/// A finite number, with a decimal point or comma. `1,234` is ambiguous, so it is a number only
/// where the file is known to use `decimal_commas`.
std::optional<double> parse_number(std::string_view text, bool decimal_commas);

}  // namespace lockstep::data

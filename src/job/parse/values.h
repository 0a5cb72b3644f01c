#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

/// A key's value as strings: none when it is unset, one for a scalar, any number for a list.
using Words = std::vector<std::string>;

/// Without outer spaces and tabs.
std::string_view trimmed(std::string_view text);

/// Without the curly quotes that word processors put around a value.
std::string_view without_curly_quotes(std::string_view text);

/// Splits at commas and trims the parts. `\,` is a plain comma, as is one inside braces.
Words split_at_commas(std::string_view text);

/// `true`, `Yes`, `on`, `1` and their opposites.
std::optional<bool> parse_switch(std::string_view text);

/// A finite number such as `5e-5` or `10_000`.
std::optional<double> parse_number(std::string_view text);

/// True for "", `None` and `null`.
bool means_unset(std::string_view text);

}  // namespace lockstep

#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

/// A key's value as text: no word when it is unset, one for a scalar, any number for a list.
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

/// Python's and YAML's words for "not set".
bool means_unset(std::string_view text);

/// The candidate that `text` is most likely a slip for, if any is close.
std::optional<std::string_view> nearest(std::string_view text,
                                        std::span<const std::string_view> candidates);

}  // namespace lockstep

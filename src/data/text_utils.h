#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace lockstep::data {

/// Without outer white space, as Python's `str.strip` defines it.
std::string_view strip(std::string_view text);

inline bool is_blank(std::string_view text) { return strip(text).empty(); }

/// Equal for texts that differ only in letter case, outer white space or Unicode form.
std::string fold(std::string_view text);

/// The text in quotes, shortened to fit a message.
std::string excerpt(std::string_view text);

/// The first few texts, each as an excerpt.
std::string excerpts(std::span<const std::string> texts);

/// A finite number, with a decimal point or comma. `1,234` has two readings, so it is a number
/// only where the file is known to use `decimal_commas`.
std::optional<double> parse_number(std::string_view text, bool decimal_commas);

/// The length of `text` less a last UTF-8 character that is cut short.
std::size_t whole_characters(std::string_view text);

}  // namespace lockstep::data

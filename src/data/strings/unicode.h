#pragma once

#include <string>
#include <string_view>

namespace lockstep::data {

/// Without leading and trailing whitespace, as Python's `str.strip` defines it.
std::string_view strip(std::string_view text);

inline bool is_blank(std::string_view text) { return strip(text).empty(); }

/// A comparison key (NFKC and case folding): equal for texts that differ only in case, surrounding
/// whitespace or Unicode form.
std::string fold(std::string_view text);

/// The length of `text` without a truncated UTF-8 character at its end.
std::size_t whole_characters(std::string_view text);

}  // namespace lockstep::data

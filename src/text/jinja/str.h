#pragma once

#include "../unicode/unicode.h"
#include "value.h"

// Python's str, on UTF-8. Each function counts its work against the limits.
namespace lockstep::jinja {

inline constexpr std::size_t kNotFound = std::string_view::npos;
enum class Side { kLeft, kRight, kBoth };

constexpr bool is_whitespace(char32_t c) { return text::is_space(c) || (c >= 0x1C && c <= 0x1F); }
constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }

std::size_t count_characters(std::string_view string);
/// The byte offset of the character at `index`, or the size if there are fewer.
std::size_t offset_of(std::string_view string, std::size_t index);
/// The byte offset of the first or last occurrence.
std::size_t search(std::string_view string, std::string_view part, Side from = Side::kLeft);

/// Strips whitespace if `characters` is None.
std::string_view strip(std::string_view string, Side side, const Value& characters = {});
/// Splits at whitespace if `separator` is None. A negative `limit` is none.
List split(std::string_view string, const Value& separator, std::int64_t limit, Side from);
List split_lines(std::string_view string, bool keep_ends);
std::string replace(std::string_view string, std::string_view from, std::string_view to,
                    std::int64_t limit);
std::string repeat(std::string_view string, std::int64_t times);
/// Puts the fill on that side. Of an odd amount on both, the right gets more.
std::string pad(std::string_view string, std::int64_t width, Side side, std::string_view fill);
std::string center(std::string_view string, std::int64_t width, std::string_view fill);

std::string to_upper(std::string_view string);
std::string to_lower(std::string_view string);
std::string capitalize(std::string_view string);
/// str.title, whose words are runs of cased letters.
std::string to_title(std::string_view string);
/// str.isupper or str.islower.
bool has_case(std::string_view string, bool upper);

}  // namespace lockstep::jinja

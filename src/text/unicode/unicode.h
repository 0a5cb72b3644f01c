#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>

// All text here is valid UTF-8, unless a function says otherwise.
namespace lockstep::text {

constexpr bool is_ascii(char byte) { return static_cast<unsigned char>(byte) < 0x80; }
constexpr bool is_continuation(char byte) {
  return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80;
}

/// The number of bytes in the character that starts with `lead`.
constexpr std::size_t character_size(char lead) {
  const auto byte = static_cast<unsigned char>(lead);
  return 1U + (byte >= 0xC0 ? 1 : 0) + (byte >= 0xE0 ? 1 : 0) + (byte >= 0xF0 ? 1 : 0);
}

/// Decodes the character at `offset` and steps over it.
constexpr char32_t next_character(std::string_view text, std::size_t& offset) {
  const std::size_t size = character_size(text[offset]);
  char32_t value = static_cast<unsigned char>(text[offset++]);
  if (size > 1) value &= 0x7FU >> size;
  for (std::size_t i = 1; i < size; ++i) {
    value = (value << 6U) | (static_cast<unsigned char>(text[offset++]) & 0x3FU);
  }
  return value;
}

/// The start of the character that holds the byte at `offset`.
constexpr std::size_t character_start(std::string_view text, std::size_t offset) {
  while (offset > 0 && offset < text.size() && is_continuation(text[offset])) --offset;
  return offset;
}

void append_character(std::string& text, char32_t character);
void append_lowercase(std::string& text, char32_t character);

/// `bounds` holds the first and last code point of each range, in ascending order.
constexpr bool in_ranges(std::span<const char32_t> bounds, char32_t character) {
  const auto bound = std::ranges::lower_bound(bounds, character);
  return bound != bounds.end() && (*bound == character || (bound - bounds.begin()) % 2 == 1);
}

/// Unicode's White_Space property.
constexpr bool is_space(char32_t c) {
  if (c < 0x80) return c == ' ' || (c >= '\t' && c <= '\r');
  return c == 0x85 || c == 0xA0 || c == 0x1680 || (c >= 0x2000 && c <= 0x200A) || c == 0x2028 ||
         c == 0x2029 || c == 0x202F || c == 0x205F || c == 0x3000;
}

/// Unicode's categories Nd, Nl and No.
bool is_numeric(char32_t character);

std::string_view trim_left(std::string_view text);
std::string_view trim_right(std::string_view text);

enum class NormalForm { kNfc, kNfd, kNfkc, kNfkd };
std::string to_normal_form(std::string_view text, NormalForm form);

/// The size in bytes of the first grapheme cluster of a text that is not empty.
std::size_t grapheme_size(std::string_view text);

/// Accepts arbitrary bytes.
bool is_utf8(std::string_view bytes);
/// Accepts arbitrary bytes, and replaces each invalid sequence with one U+FFFD.
std::string repair_utf8(std::string_view bytes);

}  // namespace lockstep::text

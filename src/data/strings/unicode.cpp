#include "unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "lockstep/base/strings.h"

namespace lockstep::data {
namespace {

const utf8proc_uint8_t* bytes_of(std::string_view text) {
  return reinterpret_cast<const utf8proc_uint8_t*>(text.data());
}

bool is_continuation(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80U; }

/// The length of the white space character that starts `text`, or 0.
std::size_t space_length(std::string_view text) {
  utf8proc_int32_t code = 0;
  const auto length = utf8proc_iterate(bytes_of(text), std::ssize(text), &code);
  if (length <= 0) return 0;
  const utf8proc_property_t* property = utf8proc_get_property(code);
  const bool space = property->category == UTF8PROC_CATEGORY_ZS ||
                     property->bidi_class == UTF8PROC_BIDI_CLASS_WS ||
                     property->bidi_class == UTF8PROC_BIDI_CLASS_B ||
                     property->bidi_class == UTF8PROC_BIDI_CLASS_S;
  return space ? length : 0;
}

std::size_t last_character_start(std::string_view text) {
  std::size_t start = text.size() - 1;
  while (start > 0 && text.size() - start < 4 && is_continuation(text[start])) --start;
  return start;
}

}  // namespace

std::string_view strip(std::string_view text) {
  while (const std::size_t length = space_length(text)) text.remove_prefix(length);
  while (!text.empty()) {
    const std::size_t start = last_character_start(text);
    if (space_length(text.substr(start)) == 0) break;
    text = text.substr(0, start);
  }
  return text;
}

std::string fold(std::string_view text) {
  text = strip(text);
  if (std::ranges::all_of(text, [](unsigned char c) { return c < 0x80; })) {
    return ascii_lower(text);
  }
  utf8proc_uint8_t* folded = nullptr;
  const auto options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE + UTF8PROC_COMPAT +
                                                      UTF8PROC_CASEFOLD + UTF8PROC_IGNORE);
  const auto length = utf8proc_map(bytes_of(text), std::ssize(text), &folded, options);
  if (length < 0) return std::string(text);
  const std::unique_ptr<utf8proc_uint8_t, void (*)(void*)> owner(folded, std::free);
  return {folded, folded + length};
}

std::size_t whole_characters(std::string_view text) {
  if (text.empty()) return 0;
  const std::size_t start = last_character_start(text);
  const auto needed = static_cast<unsigned char>(utf8proc_utf8class[bytes_of(text)[start]]);
  return start + needed > text.size() ? start : text.size();
}

}  // namespace lockstep::data

#include "text_utils.h"

#include <fmt/format.h>
#include <utf8proc.h>

#include <algorithm>
#include <cmath>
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

std::string excerpt(std::string_view text) {
  constexpr std::size_t kShownBytes = 60;
  std::string shown(text.substr(0, std::min(text.find('\n'), kShownBytes)));
  shown.resize(whole_characters(shown));
  // A NUL would end the message, and an escape would command the terminal.
  std::ranges::replace_if(shown, [](unsigned char c) { return c < ' ' && c != '\t'; }, '?');
  return fmt::format("'{}{}'", shown, shown.size() < text.size() ? "..." : "");
}

std::string excerpts(std::span<const std::string> texts) {
  constexpr std::size_t kShown = 30;
  std::string list;
  for (const std::string& text : texts.first(std::min(texts.size(), kShown))) {
    list += (list.empty() ? "" : ", ") + excerpt(text);
  }
  if (texts.size() > kShown) list += fmt::format(" and {} more", texts.size() - kShown);
  return list;
}

std::optional<double> parse_number(std::string_view text, bool decimal_commas) {
  constexpr std::string_view kMinusSign = "\u2212";
  std::string number(strip(text));
  if (number.starts_with(kMinusSign)) number.replace(0, kMinusSign.size(), 1, '-');
  if (number.starts_with('+')) number.erase(0, 1);
  if (const auto comma = number.find(','); comma != std::string::npos) {
    const bool may_be_thousands =
        number.size() - comma == 4 && number.find_first_not_of("-0") < comma;
    if (may_be_thousands && !decimal_commas) return std::nullopt;
    number[comma] = '.';
  }
  const auto value = parse_exact<double>(number);
  return value && std::isfinite(*value) ? value : std::nullopt;
}

std::size_t whole_characters(std::string_view text) {
  if (text.empty()) return 0;
  const std::size_t start = last_character_start(text);
  const auto needed = static_cast<unsigned char>(utf8proc_utf8class[bytes_of(text)[start]]);
  return start + needed > text.size() ? start : text.size();
}

}  // namespace lockstep::data

#include "excerpt.h"

#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>

#include "unicode.h"

namespace lockstep::data {

std::string excerpt(std::string_view text) {
  constexpr std::size_t kShownBytes = 60;
  std::string shown(text.substr(0, std::min(text.find('\n'), kShownBytes)));
  shown.resize(whole_characters(shown));
  // A NUL would end the message, and the terminal would interpret an escape sequence.
  const bool is_text = simdjson::validate_utf8(shown);
  std::ranges::replace_if(
      shown, [&](unsigned char c) { return (c < ' ' && c != '\t') || (c > '~' && !is_text); }, '?');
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

}  // namespace lockstep::data

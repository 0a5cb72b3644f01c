#include "values.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>

#include "lockstep/base/strings.h"

namespace lockstep {
namespace {

constexpr std::array<std::string_view, 6> kCurlyQuotes = {"“", "”", "„", "‘", "’", "‚"};

}  // namespace

std::string_view trimmed(std::string_view text) {
  const auto first = text.find_first_not_of(" \t");
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(" \t") - first + 1);
}

std::string_view without_curly_quotes(std::string_view text) {
  constexpr std::size_t kWidth = 3;
  const auto is_quote = [](std::string_view part) {
    return std::ranges::find(kCurlyQuotes, part) != kCurlyQuotes.end();
  };
  while (text.size() >= 2 * kWidth && is_quote(text.substr(0, kWidth)) &&
         is_quote(text.substr(text.size() - kWidth))) {
    text = text.substr(kWidth, text.size() - (2 * kWidth));
  }
  return text;
}

Words split_at_commas(std::string_view text) {
  // One pair of quotes around all the items.
  const std::string_view inside = without_curly_quotes(text);
  if (std::ranges::none_of(kCurlyQuotes, [&](std::string_view quote) {
        return inside.find(quote) != std::string_view::npos;
      })) {
    text = inside;
  }
  Words parts(1);
  const std::size_t last_brace = text.rfind('}');
  bool in_braces = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '{') in_braces = last_brace != std::string_view::npos && i < last_brace;
    if (text[i] == '}') in_braces = false;
    if (text.substr(i).starts_with("\\,")) {
      parts.back() += text[++i];
    } else if (text[i] == ',' && !in_braces) {
      parts.emplace_back();
    } else {
      parts.back() += text[i];
    }
  }
  if (parts.size() > 1) {
    for (std::string& part : parts) part = std::string(trimmed(part));
  }
  return parts;
}

std::optional<bool> parse_switch(std::string_view text) {
  const std::string word = ascii_lower(trimmed(text));
  if (word == "true" || word == "yes" || word == "on" || word == "1") return true;
  if (word == "false" || word == "no" || word == "off" || word == "0") return false;
  return std::nullopt;
}

std::optional<double> parse_number(std::string_view text) {
  std::string digits(trimmed(text));
  std::erase(digits, '_');
  // As in a learning rate that is copied from a paper.
  for (const std::string_view minus : {"\u2212", "\u2013"}) {
    if (const auto at = digits.find(minus); at != std::string::npos) {
      digits.replace(at, minus.size(), 1, '-');
    }
  }
  if (digits.starts_with('+')) digits.erase(0, 1);
  const auto value = parse_exact<double>(digits);
  return value && std::isfinite(*value) ? value : std::nullopt;
}

bool means_unset(std::string_view text) {
  const std::string word = ascii_lower(text);
  return word.empty() || word == "none" || word == "null";
}

}  // namespace lockstep

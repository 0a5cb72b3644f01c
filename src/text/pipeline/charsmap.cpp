#include "charsmap.h"

#include <cstring>

#include "../unicode/unicode.h"

namespace lockstep::text {
namespace {

std::string decode_base64(const Spec& spec) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string bytes;
  std::uint32_t bits = 0;
  unsigned count = 0;
  for (const char digit : spec.text()) {
    if (digit == '=') break;
    const std::size_t value = kDigits.find(digit);
    if (value == std::string_view::npos) spec.fail("expected Base64");
    bits = (bits << 6U) | value;
    count += 6;
    if (count < 8) continue;
    count -= 8;
    bytes += static_cast<char>(bits >> count);
  }
  return bytes;
}

// The fields of a Darts-clone unit.
constexpr bool has_leaf(std::uint32_t unit) { return (unit & 0x100U) != 0; }
constexpr std::uint32_t leaf_value(std::uint32_t unit) { return unit & 0x7FFFFFFFU; }
constexpr std::uint32_t label(std::uint32_t unit) { return unit & 0x800000FFU; }
constexpr std::uint32_t child_offset(std::uint32_t unit) {
  return (unit >> 10U) << ((unit & 0x200U) >> 6U);
}

}  // namespace

Charsmap::Charsmap(const Spec& base64) {
  const std::string blob = decode_base64(base64);
  std::uint32_t trie_bytes = 0;
  constexpr std::size_t kUnit = sizeof(trie_bytes);
  if (blob.size() >= kUnit) std::memcpy(&trie_bytes, blob.data(), kUnit);
  if (trie_bytes < kUnit || trie_bytes > blob.size() - kUnit) base64.fail("the table is truncated");
  units_.resize(trie_bytes / kUnit);
  std::memcpy(units_.data(), blob.data() + kUnit, units_.size() * kUnit);
  replacements_ = blob.substr(kUnit + trie_bytes);
  if (!is_utf8(replacements_)) base64.fail("the table is damaged");
}

std::optional<std::string_view> Charsmap::find(std::string_view key) const {
  std::size_t node = child_offset(units_[0]);
  for (const char character : key) {
    const auto byte = static_cast<unsigned char>(character);
    node ^= byte;
    if (byte == 0 || node >= units_.size() || label(units_[node]) != byte) break;
    const std::uint32_t unit = units_[node];
    node ^= child_offset(unit);
    if (!has_leaf(unit) || node >= units_.size()) continue;
    const std::size_t start = leaf_value(units_[node]);
    if (start >= replacements_.size() || is_continuation(replacements_[start])) break;
    return replacements_.c_str() + start;
  }
  return std::nullopt;
}

// As in `tokenizers`, and unlike SentencePiece: a short grapheme is replaced whole by the rule for
// its shortest prefix, and any other character by character.
std::string Charsmap::apply(std::string_view text) const {
  constexpr std::size_t kShortGrapheme = 5;
  std::string out;
  out.reserve(text.size());
  while (!text.empty()) {
    std::string_view grapheme = text.substr(0, grapheme_size(text));
    text.remove_prefix(grapheme.size());
    if (const auto whole = grapheme.size() <= kShortGrapheme ? find(grapheme) : std::nullopt) {
      out += *whole;
      continue;
    }
    while (!grapheme.empty()) {
      const std::string_view character = grapheme.substr(0, character_size(grapheme[0]));
      out += find(character).value_or(character);
      grapheme.remove_prefix(character.size());
    }
  }
  return out;
}

}  // namespace lockstep::text

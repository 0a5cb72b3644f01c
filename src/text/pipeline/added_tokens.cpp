#include "added_tokens.h"

#include "../unicode/unicode.h"
#include "pattern.h"

namespace lockstep::text {
namespace {

/// Whether the character that holds the byte at `offset` is part of a word.
bool in_word(std::string_view text, std::size_t offset) {
  static const Pattern word("[" + std::string(kWordCharacters) + "]");
  const std::size_t start = character_start(text, offset);
  bool found = false;
  word.for_each_match(text.substr(start, character_size(text[start])),
                      [&](std::size_t, std::size_t) { found = true; });
  return found;
}

bool touches_word(std::string_view text, std::size_t begin, std::size_t end) {
  return (begin > 0 && in_word(text, begin - 1)) || (end < text.size() && in_word(text, end));
}

}  // namespace

void AddedTokenMatcher::add(std::string_view pattern, const AddedToken& token) {
  if (pattern.empty()) return;
  starts_token_[static_cast<unsigned char>(pattern[0])] = true;
  std::size_t node = 0;
  for (const char byte : pattern) {
    node = trie_[node].children.try_emplace(byte, trie_.size()).first->second;
    if (node == trie_.size()) trie_.emplace_back();
  }
  if (trie_[node].token >= 0) return;
  trie_[node].token = static_cast<std::int32_t>(tokens_.size());
  tokens_.push_back(token);
}

AddedTokenMatcher::Match AddedTokenMatcher::longest_prefix(std::string_view text) const {
  Match match;
  const Node* node = trie_.data();
  for (std::size_t size = 1; size <= text.size(); ++size) {
    const auto child = node->children.find(text[size - 1]);
    if (child == node->children.end()) break;
    node = &trie_[child->second];
    if (node->token >= 0) match = {.token = &tokens_[node->token], .size = size};
  }
  return match;
}

void AddedTokenMatcher::split(std::string_view text, const OnWord& on_text,
                              const OnAddedToken& on_token) const {
  std::size_t done = 0;
  for (std::size_t offset = 0; offset < text.size() && !tokens_.empty();) {
    const std::size_t begin = offset++;
    if (!starts_token_[static_cast<unsigned char>(text[begin])]) continue;
    const auto [token, size] = longest_prefix(text.substr(begin));
    if (token == nullptr) continue;
    offset = begin + size;
    if (token->single_word && touches_word(text, begin, offset)) continue;
    // A whitespace token may lie inside the whitespace that the previous token's `rstrip` consumed.
    std::string_view before = text.substr(done, std::max(begin, done) - done);
    if (token->lstrip) before = trim_right(before);
    if (!before.empty()) on_text(before);
    on_token(*token);
    const std::string_view after = text.substr(token->rstrip ? std::max(offset, done) : offset);
    done = text.size() - (token->rstrip ? trim_left(after) : after).size();
  }
  if (done < text.size()) on_text(text.substr(done));
}

}  // namespace lockstep::text

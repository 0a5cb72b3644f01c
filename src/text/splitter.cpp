#include "splitter.h"

#include <algorithm>

#include "lockstep/base/error.h"
#include "unicode.h"

namespace lockstep::text {
namespace {

constexpr std::string_view kBlanks = " \t\r\n";

/// A word, or the added token that `token` points to.
struct Piece {
  std::string word;
  const AddedToken* token = nullptr;

  bool operator==(const Piece&) const = default;
};

std::vector<Piece> pieces_of(const Splitter& splitter, std::string_view text) {
  std::vector<Piece> pieces;
  splitter.split(
      text, [&](std::string_view word) { pieces.push_back({.word = std::string(word)}); },
      [&](const AddedToken& token) { pieces.push_back({.token = &token}); });
  return pieces;
}

bool can_span_a_cut(const Piece& piece) {
  return piece.token != nullptr && piece.token->content.find_first_of(kBlanks) != std::string::npos;
}

}  // namespace

Splitter::Splitter(const Definition& definition)
    : normalizer_(make_normalizer(definition.normalizer)),
      pre_tokenizer_(make_pre_tokenizer(definition.pre_tokenizer)) {
  update_added_tokens(definition);
}

void Splitter::update_added_tokens(const Definition& definition) {
  raw_tokens_ = normalized_tokens_ = {};
  for (const bool special : {true, false}) {  // Special tokens win when two normalize alike.
    for (const auto& [id, token] : definition.added_tokens.by_id()) {
      if (token.special != special) continue;
      longest_token_ = std::max(longest_token_, token.content.size());
      token.normalized ? normalized_tokens_.add(normalizer_(token.content), token)
                       : raw_tokens_.add(token.content, token);
    }
  }
}

void Splitter::split(std::string_view text, const OnWord& on_word,
                     const OnAddedToken& on_token) const {
  if (!is_utf8(text)) throw InputError("the text is not valid UTF-8");
  const OnWord pre_tokenize = [&](std::string_view part) { pre_tokenizer_(part, on_word); };
  const OnWord normalize = [&](std::string_view part) {
    normalized_tokens_.split(normalizer_(part), pre_tokenize, on_token);
  };
  raw_tokens_.split(text, normalize, on_token);
}

// Tries the cut on the text around it. No supported step looks further than the next word or added
// token, so this holds for any mix of them without a rule for each.
bool Splitter::is_safe_cut(std::string_view text, std::size_t cut) const {
  const std::size_t reach = 128 + (4 * longest_token_);
  const std::size_t begin = character_start(text, cut - std::min(cut, reach));
  const std::size_t end = character_start(text, std::min(text.size(), cut + reach));
  const std::string_view window = text.substr(begin, end - begin);
  const std::string_view before = window.substr(0, cut - begin);
  // A run of white space splits by what follows it, which may lie outside the window.
  if (!is_utf8(window) || trim_right(before).size() != before.size()) return false;
  std::vector<Piece> parts = pieces_of(*this, before);
  const std::vector<Piece> after = pieces_of(*this, window.substr(before.size()));
  // Which repeats of "a a" match depends on where their run starts.
  if (parts.empty() || after.empty() || can_span_a_cut(parts.back())) return false;
  parts.insert(parts.end(), after.begin(), after.end());
  return parts == pieces_of(*this, window);
}

std::size_t Splitter::next_safe_cut(std::string_view text, std::size_t from) const {
  constexpr int kCloseTries = 64;
  std::size_t cut = text.find_first_of(kBlanks, from);
  for (int tries = 0; cut < text.size(); ++tries) {
    if (is_safe_cut(text, cut)) return cut;
    // Where cuts keep failing, growing strides keep the search cheaper than the encoding.
    const std::size_t stride = tries < kCloseTries ? 0 : (cut - from) / kCloseTries;
    cut = text.find_first_of(kBlanks, text.find_first_not_of(kBlanks, cut + stride));
  }
  return text.size();
}

}  // namespace lockstep::text

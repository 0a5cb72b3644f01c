#include "splitter.h"

#include <algorithm>

#include "../unicode/unicode.h"
#include "lockstep/base/error.h"

namespace lockstep::text {
namespace {

constexpr std::string_view kWhitespace = " \t\r\n";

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

bool can_span_a_split(const Piece& piece) {
  return piece.token != nullptr &&
         piece.token->content.find_first_of(kWhitespace) != std::string::npos;
}

void split_at_metaspace(std::string_view word, std::string_view joined, const OnWord& on_word) {
  std::size_t done = 0;
  for (std::size_t at = word.find(kMetaspace, 1); at != std::string_view::npos;
       at = word.find(kMetaspace, at + kMetaspace.size())) {
    if (word.substr(0, at).ends_with(kMetaspace) ||
        joined.find(word[at - 1]) != std::string_view::npos)
      continue;
    on_word(word.substr(done, at - done));
    done = at;
  }
  on_word(word.substr(done));
}

// `tokenizers` decides what is first by offsets in the original text, which no step here tracks.
void check_prepend_scheme_first(const Definition& definition) {
  bool is_late = !definition.normalizer.steps("normalizers").empty();
  for (const Spec& step : definition.pre_tokenizer.steps("pretokenizers")) {
    if (is_late && step["prepend_scheme"].text_or("") == "first") {
      step["prepend_scheme"].fail(R"("first" is not supported after another step)");
    }
    is_late = true;
  }
}

}  // namespace

Splitter::Splitter(const Definition& definition)
    : normalizer_(make_normalizer(definition.normalizer)),
      first_pre_tokenizer_(make_pre_tokenizer(definition.pre_tokenizer, true)),
      pre_tokenizer_(make_pre_tokenizer(definition.pre_tokenizer, false)),
      split_at_metaspace_(bytes_joined_to_metaspace(definition.model)) {
  check_prepend_scheme_first(definition);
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
  bool first = true;
  const OnAddedToken pass_token = [&](const AddedToken& token) {
    first = false;
    on_token(token);
  };
  const OnWord split_word = [&](std::string_view word) {
    split_at_metaspace(word, *split_at_metaspace_, on_word);
  };
  const OnWord pre_tokenize = [&](std::string_view part) {
    (first ? first_pre_tokenizer_ : pre_tokenizer_)(part,
                                                    split_at_metaspace_ ? split_word : on_word);
  };
  const OnWord normalize = [&](std::string_view part) {
    normalized_tokens_.split(normalizer_(part), pre_tokenize, pass_token);
  };
  raw_tokens_.split(text, normalize, pass_token);
}

void Splitter::find_added_tokens(std::string_view text, const OnAddedToken& on_token) const {
  const OnWord ignore = [](std::string_view /*rest*/) {};
  raw_tokens_.split(
      text, [&](std::string_view part) { normalized_tokens_.split(part, ignore, on_token); },
      on_token);
}

// Tests a split by pre-tokenizing the text around it with and without the split. No supported step
// looks further than the next word or added token, so this works for any pipeline.
bool Splitter::is_safe_split(std::string_view text, std::size_t cut, std::size_t gap) const {
  const std::size_t context_bytes = 128 + (4 * longest_token_);
  const std::size_t begin = character_start(text, cut - std::min(cut, context_bytes));
  const std::size_t end = character_start(text, std::min(text.size(), cut + context_bytes));
  const std::string_view window = text.substr(begin, end - begin);
  const std::string_view before = window.substr(0, cut - begin);
  // How a run of whitespace is split depends on what follows it, which may lie outside the window.
  if (!is_utf8(window) || trim_right(before).size() != before.size()) return false;
  const std::string_view rest = window.substr(before.size() + gap);
  if (gap > 0 && trim_left(rest).size() != rest.size()) return false;
  std::vector<Piece> parts = pieces_of(*this, before);
  const std::vector<Piece> after = pieces_of(*this, rest);
  // Where an added token such as "a a" matches in "a a a ..." depends on where the run starts.
  if (parts.empty() || after.empty() || can_span_a_split(parts.back())) return false;
  parts.insert(parts.end(), after.begin(), after.end());
  return parts == pieces_of(*this, window);
}

std::size_t Splitter::next_safe_cut(std::string_view text, std::size_t from,
                                    std::size_t* gap) const {
  constexpr int kCloseTries = 64;
  if (gap != nullptr) *gap = 0;
  std::size_t cut = text.find_first_of(kWhitespace, from);
  for (int tries = 0; cut < text.size(); ++tries) {
    if (is_safe_split(text, cut, 0)) return cut;
    if (gap != nullptr && split_at_metaspace_ && is_safe_split(text, cut, 1)) {
      *gap = 1;
      return cut;
    }
    // If splits keep failing, growing strides keep the search cheaper than the encoding.
    const std::size_t stride = tries < kCloseTries ? 0 : (cut - from) / kCloseTries;
    cut = text.find_first_of(kWhitespace, text.find_first_not_of(kWhitespace, cut + stride));
  }
  return text.size();
}

}  // namespace lockstep::text

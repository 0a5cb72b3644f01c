#pragma once

#include <string_view>

#include "../files/definition.h"
#include "added_tokens.h"
#include "normalizer.h"
#include "pre_tokenizer.h"

namespace lockstep::text {

/// Added-token matching, normalizer and pre-tokenizer: turns a text into added tokens and words.
class Splitter {
 public:
  explicit Splitter(const Definition& definition);

  /// Rebuilds the matchers after the definition's added tokens have changed.
  void update_added_tokens(const Definition& definition);

  /// Throws InputError when `text` is not UTF-8.
  void split(std::string_view text, const OnWord& on_word, const OnAddedToken& on_token) const;

  /// Without normalizing or splitting the rest.
  void find_added_tokens(std::string_view text, const OnAddedToken& on_token) const;
  /// See Tokenizer::next_safe_cut.
  [[nodiscard]] std::size_t next_safe_cut(std::string_view text, std::size_t from,
                                          std::size_t* gap) const;

 private:
  [[nodiscard]] bool is_safe_split(std::string_view text, std::size_t cut, std::size_t gap) const;

  Normalizer normalizer_;
  PreTokenizer first_pre_tokenizer_;  // For the part that starts the text.
  PreTokenizer pre_tokenizer_;
  /// Set if words are split at "▁": the bytes after which they are not.
  std::optional<std::string> split_at_metaspace_;
  AddedTokenMatcher raw_tokens_;
  AddedTokenMatcher normalized_tokens_;
  std::size_t longest_token_ = 0;
};

}  // namespace lockstep::text

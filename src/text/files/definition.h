#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>

#include "../models/model.h"
#include "../pipeline/added_tokens.h"
#include "spec.h"

namespace lockstep::text {

/// A tokenizer's added tokens, numbered as `tokenizers` numbers them.
class AddedTokens {
 public:
  /// Gives `token` its id in the model's vocabulary, or else the next free id. Adding a token again
  /// changes nothing, except that it can become special.
  TokenId add(AddedToken token, const ModelData& model);
  void remove(const std::string& content) { by_id_.erase(ids_.extract(content).mapped()); }
  /// Clears `single_word`, `lstrip`, `rstrip` and `normalized` of the special tokens, and says
  /// whether any was set.
  bool reset_special_flags();

  [[nodiscard]] std::optional<TokenId> find(const std::string& content) const;
  [[nodiscard]] const std::map<TokenId, AddedToken>& by_id() const { return by_id_; }
  /// The highest id plus one.
  [[nodiscard]] TokenId end() const { return by_id_.empty() ? 0 : by_id_.rbegin()->first + 1; }

 private:
  std::map<TokenId, AddedToken> by_id_;
  std::unordered_map<std::string, TokenId> ids_;
  std::size_t bytes_ = 0;
};

/// The contents of a tokenizer's files, whichever format they were in.
struct Definition {
  Spec normalizer;
  Spec pre_tokenizer;
  Spec post_processor;
  Spec decoder;
  ModelData model;
  AddedTokens added_tokens;

  /// From a key such as `bos_token` to the content of an added token.
  std::map<std::string, std::string> named_tokens;
  std::optional<std::int64_t> model_max_length;
  /// Whether transformers passes `token_type_ids` to the model.
  bool passes_type_ids = false;
  /// The `tokenizer_config.json` that was read.
  Spec config;
  /// A string, a list or an object of named templates, or null.
  Spec chat_template;
  /// By name, the SentencePiece models beside the tokenizer. They are only copied, for converters.
  std::map<std::string, std::string> sentencepiece_files;

  /// The text of an added token, or of one in the vocabulary.
  [[nodiscard]] const std::string& text_of(TokenId id) const;
  /// The id for a key such as `bos_token`.
  [[nodiscard]] std::optional<TokenId> named_token(const std::string& key) const;
};

TemplateTokens template_tokens_of(const Definition& definition);

Definition read_definition(const std::filesystem::path& folder);
Definition bytes_definition();

/// `tokenizer.json` and the settings beside it, by file name.
std::map<std::string, std::string> write_definition(const Definition& definition);

/// A hash of everything that affects the token ids.
std::string fingerprint_of(const Definition& definition);

}  // namespace lockstep::text

#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>

#include "added_tokens.h"
#include "model.h"
#include "spec.h"

namespace lockstep::text {

/// A tokenizer's added tokens, numbered as `tokenizers` numbers them.
class AddedTokens {
 public:
  /// Gives `token` its id in the model's vocabulary, or else the next one. A token that is here
  /// already stays as it is, but for becoming special.
  TokenId add(AddedToken token, const ModelData& model);

  [[nodiscard]] std::optional<TokenId> find(const std::string& content) const;
  [[nodiscard]] const std::map<TokenId, AddedToken>& by_id() const { return by_id_; }
  /// The highest id plus one.
  [[nodiscard]] TokenId end() const { return by_id_.empty() ? 0 : by_id_.rbegin()->first + 1; }

 private:
  std::map<TokenId, AddedToken> by_id_;
  std::unordered_map<std::string, TokenId> ids_;
  std::size_t bytes_ = 0;
};

/// All that a tokenizer's files say, whichever form they came in.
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
  /// Whether transformers hands `token_type_ids` to the model.
  bool passes_type_ids = false;
  /// The `tokenizer_config.json` that was read.
  Spec config;
  /// A text, a list of named ones, or null.
  Spec chat_template;
};

Definition read_definition(const std::filesystem::path& folder);
Definition bytes_definition();

/// `tokenizer.json` and the settings beside it, by file name.
std::map<std::string, std::string> write_definition(const Definition& definition);

/// A hash of all that decides the ids.
std::string fingerprint_of(const Definition& definition);

}  // namespace lockstep::text

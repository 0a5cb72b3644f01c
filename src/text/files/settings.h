#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "definition.h"
#include "spec.h"

namespace lockstep::text {

/// The transformers class of a tokenizer, which sets its default special tokens and, without a
/// `tokenizer.json`, its pipeline.
enum class Family { kOther, kGpt2, kRoberta, kBert, kLlama, kQwen2, kGptNeox, kGemma };

/// The small files beside a vocabulary: `tokenizer_config.json`, `special_tokens_map.json`,
/// `added_tokens.json`, chat templates and the model's `config.json`. Each may be missing.
class Settings {
 public:
  /// `fallback` is the family when no file names one.
  Settings(const std::filesystem::path& folder, Family fallback);

  [[nodiscard]] Family family() const { return family_; }
  [[nodiscard]] const Spec& config() const { return config_; }

  /// Adds the tokens that `definition` lacks, and sets `bos_token` and the like, and the other
  /// settings.
  void apply(Definition& definition) const;

 private:
  /// The token for a key such as `bos_token`.
  [[nodiscard]] std::optional<AddedToken> named_token(const std::string& key) const;
  void add_numbered_tokens(Definition& definition) const;
  [[nodiscard]] std::vector<AddedToken> special_tokens() const;

  Spec config_;
  Spec special_tokens_;
  Spec added_tokens_;
  Spec chat_template_;
  Family family_ = Family::kOther;
  bool passes_type_ids_ = false;
};

/// Adds the token of an `added_tokens` entry, and warns if its id turns out not to be `listed_id`.
void add_listed_token(Definition& definition, AddedToken token, TokenId listed_id);

/// Reads a token's content, or an object with its content and flags.
AddedToken read_added_token(const Spec& spec);

}  // namespace lockstep::text

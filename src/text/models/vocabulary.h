#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/text/tokenizer.h"

namespace lockstep::text {

/// A model's tokens, by id and by text. Ids may have gaps.
class Vocabulary {
 public:
  /// Has room for `capacity` tokens.
  explicit Vocabulary(std::size_t capacity = 0);

  /// False when the id is taken. A token that is added again takes the new id.
  [[nodiscard]] bool add(std::string_view token, TokenId id);

  [[nodiscard]] std::optional<TokenId> find(std::string_view token) const {
    const TokenId id = slots_[slot_of(token)];
    return id == kEmpty ? std::nullopt : std::optional(id);
  }
  /// Whether some token maps to `id`.
  [[nodiscard]] bool has(TokenId id) const {
    return id >= 0 && id < end() && find(token(id)) == id;
  }
  /// Empty for a gap.
  [[nodiscard]] const std::string& token(TokenId id) const { return tokens_[id]; }

  /// The highest id plus one.
  [[nodiscard]] TokenId end() const { return static_cast<TokenId>(tokens_.size()); }
  /// The number of different tokens.
  [[nodiscard]] TokenId count() const { return count_; }
  /// The longest token's size in bytes.
  [[nodiscard]] std::size_t longest() const { return longest_; }

 private:
  static constexpr TokenId kEmpty = -1;

  [[nodiscard]] std::size_t slot_of(std::string_view token) const;

  std::vector<std::string> tokens_;
  std::vector<TokenId> slots_;  // Open addressing, at most half full.
  TokenId count_ = 0;
  std::size_t longest_ = 0;
};

}  // namespace lockstep::text

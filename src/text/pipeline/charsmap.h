#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "../files/spec.h"

namespace lockstep::text {

/// SentencePiece's precompiled normalization rules: a double-array trie over bytes whose leaves
/// point into a block of replacement strings.
class Charsmap {
 public:
  explicit Charsmap(const Spec& base64);

  [[nodiscard]] std::string apply(std::string_view text) const;

 private:
  /// The replacement for the shortest prefix of `key` that has one.
  [[nodiscard]] std::optional<std::string_view> find(std::string_view key) const;

  std::vector<std::uint32_t> units_;
  std::string replacements_;
};

}  // namespace lockstep::text

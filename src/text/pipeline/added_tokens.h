#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/text/tokenizer.h"
#include "pre_tokenizer.h"

namespace lockstep::text {

/// A token that is found in the text before the model sees it.
struct AddedToken {
  TokenId id = 0;
  std::string content;
  bool single_word = false;  // Only with no word character on either side.
  bool lstrip = false;       // Consumes the whitespace before it.
  bool rstrip = false;       // Consumes the whitespace after it.
  bool normalized = false;   // Is normalized, then matched against the normalized text.
  bool special = true;
};

using OnAddedToken = std::function<void(const AddedToken& token)>;

/// Finds added tokens in a text, by leftmost-longest matching.
class AddedTokenMatcher {
 public:
  /// If two tokens have the same pattern, the first one added wins.
  void add(std::string_view pattern, const AddedToken& token);

  /// Reports the tokens and the text between them, in order.
  void split(std::string_view text, const OnWord& on_text, const OnAddedToken& on_token) const;

 private:
  struct Node {
    std::map<char, std::uint32_t> children;
    std::int32_t token = -1;
  };
  struct Match {
    const AddedToken* token = nullptr;
    std::size_t size = 0;
  };

  [[nodiscard]] Match longest_prefix(std::string_view text) const;

  std::vector<AddedToken> tokens_;
  std::vector<Node> trie_{1};
  std::array<bool, 256> starts_token_{};
};

}  // namespace lockstep::text

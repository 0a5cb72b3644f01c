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
  bool lstrip = false;       // Swallows the white space before it.
  bool rstrip = false;       // Swallows the white space after it.
  bool normalized = false;   // Is sought, normalized itself, in the normalized text.
  bool special = true;
};

using OnAddedToken = std::function<void(const AddedToken& token)>;

/// Finds added tokens in a text: the leftmost first, and there the longest.
class AddedTokenMatcher {
 public:
  /// Of two tokens with one pattern the first counts.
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

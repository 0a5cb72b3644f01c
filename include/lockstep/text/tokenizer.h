#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

using TokenId = std::int32_t;

enum class TokenRole { kBos, kEos, kPad };

struct PairEncoding {
  std::vector<TokenId> ids;
  /// Tokens before this index have type id 0 and the rest 1; ids.size() when all have type 0.
  std::int32_t second_type_start = 0;
  bool cut = false;
};

/// A Hugging Face tokenizer. Text is UTF-8. Const members may run on many threads at once.
class Tokenizer {
 public:
  /// Reads `tokenizer.json`, or `vocab.json` with `merges.txt`, or `vocab.txt`, and the settings
  /// beside them. Throws InputError, naming any component that is not supported.
  static Tokenizer load(const std::filesystem::path& folder);
  /// One token per byte, then `<|endoftext|>`.
  static Tokenizer bytes();

  Tokenizer(Tokenizer&&) noexcept;
  Tokenizer& operator=(Tokenizer&&) noexcept;
  ~Tokenizer();

  /// The text's own tokens, like `add_special_tokens=False`.
  [[nodiscard]] std::vector<TokenId> encode(std::string_view text) const;
  /// The same inside the tokenizer's template, like `add_special_tokens=True`.
  [[nodiscard]] std::vector<TokenId> encode_with_template(std::string_view text) const;
  /// Both texts inside the pair template, cut longest-first to `max_length` tokens in all.
  [[nodiscard]] PairEncoding encode_pair(std::string_view first, std::string_view second,
                                         std::optional<std::int64_t> max_length) const;
  /// Byte-level and SentencePiece-style tokenizers only. Bytes that are not valid UTF-8 become
  /// U+FFFD.
  [[nodiscard]] std::string decode(std::span<const TokenId> ids, bool skip_special) const;

  /// The first offset at or after `from` where `text` can be cut so that encoding the two parts
  /// gives the ids of the whole; text.size() when there is none. Llama 2 puts a space before every
  /// text, so its cuts must drop one: they are found only with `gap`, which receives the number of
  /// bytes to leave out between the parts.
  [[nodiscard]] std::size_t next_safe_cut(std::string_view text, std::size_t from,
                                          std::size_t* gap = nullptr) const;

  /// Makes `content` a special token, adding it when it is new.
  TokenId add_special_token(const std::string& content);
  /// The same, and gives it a role.
  TokenId set_token(TokenRole role, const std::string& content);
  [[nodiscard]] std::optional<TokenId> token(TokenRole role) const;
  /// Whether the single-text template starts with the bos token.
  [[nodiscard]] bool adds_bos() const;

  /// The highest id plus one.
  [[nodiscard]] std::int64_t size() const;
  [[nodiscard]] std::optional<std::int64_t> model_max_length() const;
  void set_model_max_length(std::int64_t length);

  /// Covers all that decides the ids. The same for a tokenizer and its saved copy.
  [[nodiscard]] std::string fingerprint() const;
  /// File name to content: what `AutoTokenizer` and `load` need to give these ids.
  [[nodiscard]] std::map<std::string, std::string> files() const;

 private:
  struct Parts;
  explicit Tokenizer(std::unique_ptr<Parts> parts);

  std::unique_ptr<Parts> parts_;
};

}  // namespace lockstep

#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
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
  /// `token_type_ids` are 0 before this index and 1 from it on; ids.size() when all are 0.
  std::int32_t second_type_start = 0;
  bool cut = false;  // Whether the pair was truncated.
};

using PairJoiner = std::function<PairEncoding(std::span<const TokenId>, std::span<const TokenId>)>;

/// The special tokens that a post-processor puts around a single text.
struct TemplateTokens {
  std::vector<TokenId> before;
  std::vector<TokenId> after;
  /// They are an encoder's CLS and SEP tokens, as in BERT and RoBERTa.
  bool cls_style = false;
};

struct JoinedEncoding {
  std::vector<TokenId> ids;
  /// How many tokens lie wholly in the first text.
  std::int32_t first_size = 0;
};

/// A token that is matched in the text before the rest is split.
struct AddedTokenInfo {
  TokenId id = 0;
  /// Valid until the tokenizer changes.
  std::string_view content;
  bool special = false;
  /// Whether it is matched whatever surrounds it, so that encoding can start again from it.
  bool restarts = false;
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

  /// Encodes without the post-processor, like `add_special_tokens=False`.
  [[nodiscard]] std::vector<TokenId> encode(std::string_view text) const;
  /// Encodes and applies the post-processor (not a chat template), like `add_special_tokens=True`.
  [[nodiscard]] std::vector<TokenId> encode_with_template(std::string_view text) const;
  /// Encodes a pair with its special tokens, truncated `longest_first` to `max_length` tokens in
  /// all.
  [[nodiscard]] PairEncoding encode_pair(std::string_view first, std::string_view second,
                                         std::optional<std::int64_t> max_length) const;
  /// Byte-level and SentencePiece-style tokenizers only. Bytes that are not valid UTF-8 become
  /// U+FFFD.
  [[nodiscard]] std::string decode(std::span<const TokenId> ids, bool skip_special) const;

  /// For tokenizing in chunks: the first offset at or after `from` where `text` can be split so
  /// that encoding the two parts gives the ids of the whole; text.size() when there is none. Llama
  /// 2 prepends a space to every text, so a split must drop one space. Such splits are found only
  /// with `gap`, which receives the number of bytes to skip between the parts.
  [[nodiscard]] std::size_t next_safe_cut(std::string_view text, std::size_t from,
                                          std::size_t* gap = nullptr) const;

  /// Makes `content` a special token, adding it when it is new.
  TokenId add_special_token(const std::string& content);
  /// Like `add_special_token`, and also makes it the BOS, EOS or pad token. A post-processor that
  /// ended single texts with the old EOS token ends them with the new one, unless it is CLS-style.
  TokenId set_token(TokenRole role, const std::string& content);
  [[nodiscard]] std::optional<TokenId> token(TokenRole role) const;
  /// Whether the post-processor starts a single text with the BOS token.
  [[nodiscard]] bool adds_bos() const;
  /// Whether transformers gives the model a pair's `token_type_ids`. If not, they are all 0 there.
  [[nodiscard]] bool passes_type_ids() const;
  void set_passes_type_ids(bool passes);

  /// The highest id plus one.
  [[nodiscard]] std::int64_t size() const;
  [[nodiscard]] std::optional<std::int64_t> model_max_length() const;
  void set_model_max_length(std::int64_t length);

  /// A hash of everything that affects the token ids. The same for a tokenizer and its saved copy.
  [[nodiscard]] std::string fingerprint() const;
  /// The files to save, by name: what `AutoTokenizer` and `load` need to reproduce these ids.
  [[nodiscard]] std::map<std::string, std::string> files() const;

  [[nodiscard]] TemplateTokens template_tokens() const;
  /// Makes the post-processor start single texts with the BOS token, in place of the token that it
  /// started them with, if any. Pairs do not change. Does nothing without a BOS token, or if the
  /// post-processor is CLS-style.
  void start_with_bos();
  /// `encode(first + second)`. The texts' own tokens, put together, may be other ones.
  [[nodiscard]] JoinedEncoding encode_joined(std::string_view first, std::string_view second) const;
  /// Takes on the steps that `AutoTokenizer` imposes beside a model of this type, whatever the
  /// tokenizer's files say. Only `qwen2` has any. Call it after adding tokens.
  void fit_to_model_type(std::string_view model_type);

  /// By name. The usual one is `default`.
  [[nodiscard]] std::map<std::string, std::string> chat_templates() const;
  void set_chat_templates(const std::map<std::string, std::string>& templates);
  /// From a key such as `bos_token` to that token's text.
  [[nodiscard]] const std::map<std::string, std::string>& named_tokens() const;
  /// Empty for a token of the vocabulary alone.
  [[nodiscard]] std::optional<AddedTokenInfo> added_token(TokenId id) const;
  /// Those that are written in the text, in no particular order.
  [[nodiscard]] std::vector<AddedTokenInfo> added_tokens_in(std::string_view text) const;
  /// `encode_with_template`, truncated to `max_length` tokens in all.
  [[nodiscard]] PairEncoding encode_single(std::string_view text, std::int64_t max_length) const;
  /// Does what `encode_pair` does after `encode`. It does not refer to this tokenizer.
  [[nodiscard]] PairJoiner pair_joiner(std::int64_t max_length) const;
  /// Does nothing unless the token with the highest id is an added one of that text.
  void remove_last_token(const std::string& content);
  /// As the vocabulary spells it.
  [[nodiscard]] const std::string& spelling(TokenId id) const;

 private:
  struct Parts;
  explicit Tokenizer(std::unique_ptr<Parts> parts);

  std::unique_ptr<Parts> parts_;
};

}  // namespace lockstep

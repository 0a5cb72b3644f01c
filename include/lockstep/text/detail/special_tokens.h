#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "lockstep/text/tokenizer.h"

// The special tokens around a language model's text, the same in training and in generation.

namespace lockstep {

/// The tokens that texts start with: the post-processor's, or with `force_bos` those that it has
/// after `Tokenizer::start_with_bos`.
std::vector<TokenId> start_tokens(const Tokenizer& tokenizer, bool force_bos);

/// Whether `text`, whose tokens are `ids`, starts with `token`, apart from whitespace.
bool starts_with_token(const Tokenizer& tokenizer, std::string_view text,
                       std::span<const TokenId> ids, TokenId token);
/// Whether `text`, whose tokens are `ids`, ends with `token`, apart from whitespace.
bool ends_with_token(const Tokenizer& tokenizer, std::string_view text,
                     std::span<const TokenId> ids, TokenId token);

/// A prompt for generation: `start_tokens`, unless it has them already, and its own tokens. An
/// empty prompt is the BOS token, or else the EOS token. Empty if the tokenizer has neither.
std::vector<TokenId> prompt_tokens(const Tokenizer& tokenizer, std::string_view prompt,
                                   bool force_bos);

}  // namespace lockstep

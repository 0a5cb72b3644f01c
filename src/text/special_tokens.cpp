#include "lockstep/text/detail/special_tokens.h"

#include <algorithm>

#include "unicode/unicode.h"

namespace lockstep {

std::vector<TokenId> start_tokens(const Tokenizer& tokenizer, bool force_bos) {
  TemplateTokens tokens = tokenizer.template_tokens();
  const auto bos = tokenizer.token(TokenRole::kBos);
  if (force_bos && bos && !tokens.cls_style) {
    if (tokens.before.empty()) return {*bos};
    tokens.before.front() = *bos;
  }
  return std::move(tokens.before);
}

bool starts_with_token(const Tokenizer& tokenizer, std::string_view text,
                       std::span<const TokenId> ids, TokenId token) {
  if (std::ranges::find(ids, token) == ids.end()) return false;
  if (ids.front() == token) return true;
  const std::string_view trimmed = text::trim_left(text);
  if (trimmed.size() == text.size()) return false;
  const std::vector<TokenId> rest = tokenizer.encode(trimmed);
  return !rest.empty() && rest.front() == token;
}

bool ends_with_token(const Tokenizer& tokenizer, std::string_view text,
                     std::span<const TokenId> ids, TokenId token) {
  if (std::ranges::find(ids, token) == ids.end()) return false;
  if (ids.back() == token) return true;
  const std::string_view trimmed = text::trim_right(text);
  if (trimmed.size() == text.size()) return false;
  const std::vector<TokenId> rest = tokenizer.encode(trimmed);
  return !rest.empty() && rest.back() == token;
}

std::vector<TokenId> prompt_tokens(const Tokenizer& tokenizer, std::string_view prompt,
                                   bool force_bos) {
  std::vector<TokenId> ids = tokenizer.encode(prompt);
  const std::vector<TokenId> start = start_tokens(tokenizer, force_bos);
  if (!start.empty() && !starts_with_token(tokenizer, prompt, ids, start.front())) {
    ids.insert(ids.begin(), start.begin(), start.end());
  }
  for (const TokenRole role : {TokenRole::kBos, TokenRole::kEos}) {
    if (const auto id = tokenizer.token(role); id && ids.empty()) ids = {*id};
  }
  return ids;
}

}  // namespace lockstep

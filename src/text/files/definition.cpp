#include "definition.h"

#include <algorithm>
#include <span>

#include "../pipeline/post_processor.h"
#include "../unicode/unicode.h"
#include "file_limits.h"
#include "lockstep/base/error.h"
#include "lockstep/base/hash.h"

namespace lockstep::text {

TokenId AddedTokens::add(AddedToken token, const ModelData& model) {
  if (token.content.empty() || !is_utf8(token.content)) {
    throw InputError("a special or added token must be UTF-8 text and not empty");
  }
  if (const auto id = find(token.content)) {
    by_id_.at(*id).special |= token.special;
    return *id;
  }
  bytes_ += token.content.size();
  if (token.content.size() > kMaxTokenBytes || bytes_ > kMaxAddedTokenBytes) {
    throw InputError(
        "the tokenizer's added tokens are over the limit of {} bytes each or {} MiB in all",
        kMaxTokenBytes, kMaxAddedTokenBytes / kMebibyte);
  }
  const Vocabulary& vocabulary = model.vocabulary;
  const TokenId count = model.kind == ModelKind::kUnigram ? vocabulary.end() : vocabulary.count();
  const auto known = vocabulary.find(token.content);
  const TokenId id = known.value_or(std::max(count, end()));
  if (!known && vocabulary.has(id)) {
    throw InputError(
        "cannot add the token {}: the vocabulary's ids have gaps, so `tokenizers` would give it "
        "the id of {}; use a token that the vocabulary has",
        token.content, vocabulary.token(id));
  }
  token.id = id;
  ids_.emplace(token.content, id);
  by_id_.emplace(id, std::move(token));
  return id;
}

bool AddedTokens::reset_special_flags() {
  bool changed = false;
  for (auto& [id, token] : by_id_) {
    if (!token.special) continue;
    changed = changed || token.single_word || token.lstrip || token.rstrip || token.normalized;
    token = {.id = id, .content = token.content};
  }
  return changed;
}

std::optional<TokenId> AddedTokens::find(const std::string& content) const {
  const auto entry = ids_.find(content);
  return entry == ids_.end() ? std::nullopt : std::optional(entry->second);
}

const std::string& Definition::text_of(TokenId id) const {
  const auto added = added_tokens.by_id().find(id);
  return added == added_tokens.by_id().end() ? model.vocabulary.token(id) : added->second.content;
}

std::optional<TokenId> Definition::named_token(const std::string& key) const {
  const auto named = named_tokens.find(key);
  return named == named_tokens.end() ? std::nullopt : added_tokens.find(named->second);
}

TemplateTokens template_tokens_of(const Definition& definition) {
  TemplateTokens tokens;
  bool is_after = false;
  for (const TemplateItem& item : read_post_processor(definition.post_processor).single) {
    if (item.kind == TemplateItem::Kind::kToken) {
      (is_after ? tokens.after : tokens.before).push_back(item.id);
    } else {
      is_after = true;
    }
  }
  if (tokens.before.empty() || tokens.after.empty()) return tokens;
  const TokenId first = tokens.before.front();
  tokens.cls_style = first == definition.named_token("cls_token") ||
                     definition.text_of(first) == "[CLS]" ||
                     std::ranges::any_of(definition.post_processor.steps("processors"),
                                         [](const Spec& step) { return step.has("cls"); });
  return tokens;
}

std::string fingerprint_of(const Definition& definition) {
  const ModelData& model = definition.model;
  Hasher hasher;
  for (const Spec* spec : {&definition.normalizer, &definition.pre_tokenizer,
                           &definition.post_processor, &model.settings}) {
    hasher.add_field(spec->dump());
  }
  for (TokenId id = 0; id < model.vocabulary.end(); ++id) {
    hasher.add_field(model.vocabulary.has(id) ? model.vocabulary.token(id) : "");
  }
  hasher.add(std::as_bytes(std::span(model.merges))).add(std::as_bytes(std::span(model.scores)));
  for (const auto& [id, token] : definition.added_tokens.by_id()) {
    hasher.add_field(fmt::format("{} {} {} {} {} {} {}", id, token.single_word, token.lstrip,
                                 token.rstrip, token.normalized, token.special, token.content));
  }
  for (const auto& [key, content] : definition.named_tokens)
    hasher.add_field(key).add_field(content);
  return hasher.hex();
}

}  // namespace lockstep::text

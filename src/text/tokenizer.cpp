#include "lockstep/text/tokenizer.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "decoder.h"
#include "definition.h"
#include "lockstep/base/error.h"
#include "splitter.h"
#include "templates.h"

namespace lockstep {
namespace {

std::string key_of(TokenRole role) {
  if (role == TokenRole::kBos) return "bos_token";
  return role == TokenRole::kEos ? "eos_token" : "pad_token";
}

}  // namespace

struct Tokenizer::Parts {
  explicit Parts(text::Definition source)
      : definition(std::move(source)),
        splitter(definition),
        model(text::make_model(definition.model)),
        templates(text::read_templates(definition.post_processor)) {}

  text::Definition definition;
  text::Splitter splitter;
  text::Model model;
  text::Templates templates;
};

Tokenizer::Tokenizer(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {
  for (const text::Template* items : {&parts_->templates.single, &parts_->templates.pair}) {
    const TokenId highest = std::ranges::max(*items, {}, &text::TemplateItem::id).id;
    if (highest < size()) continue;
    parts_->definition.post_processor.fail(fmt::format("no token has the id {}", highest));
  }
}

Tokenizer::Tokenizer(Tokenizer&&) noexcept = default;
Tokenizer& Tokenizer::operator=(Tokenizer&&) noexcept = default;
Tokenizer::~Tokenizer() = default;

Tokenizer Tokenizer::load(const std::filesystem::path& folder) {
  Tokenizer tokenizer(std::make_unique<Parts>(text::read_definition(folder)));
  if (tokenizer.parts_->definition.config["add_bos_token"].flag_or(false) &&
      !tokenizer.adds_bos()) {
    spdlog::warn(
        "tokenizer_config.json has add_bos_token, but tokenizer.json adds none. Following "
        "tokenizer.json; set bos_token in the job to start each record with one.");
  }
  return tokenizer;
}

Tokenizer Tokenizer::bytes() {
  return Tokenizer(std::make_unique<Parts>(text::bytes_definition()));
}

std::vector<TokenId> Tokenizer::encode(std::string_view text) const {
  std::vector<TokenId> ids;
  ids.reserve(text.size() / 3);
  parts_->splitter.split(
      text, [&](std::string_view word) { parts_->model(word, ids); },
      [&](const text::AddedToken& token) { ids.push_back(token.id); });
  return ids;
}

std::vector<TokenId> Tokenizer::encode_with_template(std::string_view text) const {
  return text::fill_template(parts_->templates.single, encode(text), {}, std::nullopt).ids;
}

PairEncoding Tokenizer::encode_pair(std::string_view first, std::string_view second,
                                    std::optional<std::int64_t> max_length) const {
  return text::fill_template(parts_->templates.pair, encode(first), encode(second), max_length);
}

std::string Tokenizer::decode(std::span<const TokenId> ids, bool skip_special) const {
  return text::decode(parts_->definition, ids, skip_special);
}

std::size_t Tokenizer::next_safe_cut(std::string_view text, std::size_t from,
                                     std::size_t* gap) const {
  return parts_->splitter.next_safe_cut(text, from, gap);
}

TokenId Tokenizer::add_special_token(const std::string& content) {
  text::Definition& definition = parts_->definition;
  const TokenId id = definition.added_tokens.add({.content = content}, definition.model);
  parts_->splitter.update_added_tokens(definition);
  return id;
}

TokenId Tokenizer::set_token(TokenRole role, const std::string& content) {
  const TokenId id = add_special_token(content);
  parts_->definition.named_tokens[key_of(role)] = content;
  return id;
}

std::optional<TokenId> Tokenizer::token(TokenRole role) const {
  const text::Definition& definition = parts_->definition;
  const auto named = definition.named_tokens.find(key_of(role));
  if (named == definition.named_tokens.end()) return std::nullopt;
  return definition.added_tokens.find(named->second);
}

bool Tokenizer::adds_bos() const {
  const text::TemplateItem& first = parts_->templates.single.front();
  return first.kind == text::TemplateItem::Kind::kToken && first.id == token(TokenRole::kBos);
}

std::int64_t Tokenizer::size() const {
  const text::Definition& definition = parts_->definition;
  return std::max(definition.model.vocabulary.end(), definition.added_tokens.end());
}

std::optional<std::int64_t> Tokenizer::model_max_length() const {
  return parts_->definition.model_max_length;
}

void Tokenizer::set_model_max_length(std::int64_t length) {
  parts_->definition.model_max_length = length;
}

std::string Tokenizer::fingerprint() const { return text::fingerprint_of(parts_->definition); }

std::map<std::string, std::string> Tokenizer::files() const {
  return text::write_definition(parts_->definition);
}

}  // namespace lockstep

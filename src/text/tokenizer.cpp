#include "lockstep/text/tokenizer.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "files/chat_templates.h"
#include "files/definition.h"
#include "files/qwen2_steps.h"
#include "lockstep/base/error.h"
#include "pipeline/decoder.h"
#include "pipeline/post_processor.h"
#include "pipeline/splitter.h"

namespace lockstep {
namespace {

std::string key_of(TokenRole role) {
  if (role == TokenRole::kBos) return "bos_token";
  return role == TokenRole::kEos ? "eos_token" : "pad_token";
}

AddedTokenInfo info_of(const text::AddedToken& token) {
  return {token.id, token.content, token.special, !token.normalized && !token.single_word};
}

}  // namespace

struct Tokenizer::Parts {
  explicit Parts(text::Definition source)
      : definition(std::move(source)),
        splitter(definition),
        model(text::make_model(definition.model)),
        post_processor(text::read_post_processor(definition.post_processor)) {}

  /// Carries a change of `post_processor` into the definition, which is what is saved.
  void store_post_processor() {
    const text::Spec written = text::write_post_processor(
        post_processor, [this](TokenId id) { return definition.text_of(id); });
    // A ByteLevel step stays: it trims the offsets that `tokenizers` reports.
    nlohmann::json steps = nlohmann::json::array();
    for (const text::Spec& step : definition.post_processor.steps("processors")) {
      if (step["type"].text() == "ByteLevel") steps.push_back(step.json());
    }
    steps.push_back(written.json());
    definition.post_processor =
        steps.size() == 1 ? written
                          : text::Spec::built_in({{"type", "Sequence"}, {"processors", steps}});
  }

  text::Definition definition;
  text::Splitter splitter;
  text::Model model;
  text::PostProcessor post_processor;
};

Tokenizer::Tokenizer(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {
  for (const text::Template* items :
       {&parts_->post_processor.single, &parts_->post_processor.pair}) {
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
  return text::post_process(parts_->post_processor.single, encode(text), {}, std::nullopt).ids;
}

JoinedEncoding Tokenizer::encode_joined(std::string_view first, std::string_view second) const {
  JoinedEncoding joined{.ids = encode(std::string(first).append(second))};
  const std::vector<TokenId> alone = encode(first);
  auto [next, differing] = std::ranges::mismatch(joined.ids, alone);
  // The second text can also change how the first one's end is split, as GPT-2 does with "\n\n".
  std::string spelled;
  for (; differing != alone.end(); ++differing) spelled += parts_->definition.text_of(*differing);
  for (std::string_view rest = spelled; next != joined.ids.end(); ++next) {
    const std::string& piece = parts_->definition.text_of(*next);
    if (!rest.starts_with(piece)) break;
    rest.remove_prefix(piece.size());
  }
  joined.first_size = static_cast<std::int32_t>(next - joined.ids.begin());
  return joined;
}

PairEncoding Tokenizer::encode_pair(std::string_view first, std::string_view second,
                                    std::optional<std::int64_t> max_length) const {
  return text::post_process(parts_->post_processor.pair, encode(first), encode(second), max_length);
}

PairEncoding Tokenizer::encode_single(std::string_view text, std::int64_t max_length) const {
  return text::post_process(parts_->post_processor.single, encode(text), {}, max_length);
}

PairJoiner Tokenizer::pair_joiner(std::int64_t max_length) const {
  return [items = parts_->post_processor.pair, max_length](std::span<const TokenId> first,
                                                           std::span<const TokenId> second) {
    return text::post_process(items, first, second, max_length);
  };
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
  const auto old_id = token(role);
  const TokenId id = add_special_token(content);
  parts_->definition.named_tokens[key_of(role)] = content;
  if (role != TokenRole::kEos || id == old_id) return id;
  const TemplateTokens tokens = template_tokens();
  if (!tokens.cls_style && !tokens.after.empty() && tokens.after.back() == old_id) {
    parts_->post_processor.single.back().id = id;
    parts_->store_post_processor();
  }
  return id;
}

std::optional<TokenId> Tokenizer::token(TokenRole role) const {
  return parts_->definition.named_token(key_of(role));
}

bool Tokenizer::adds_bos() const {
  const text::TemplateItem& first = parts_->post_processor.single.front();
  return first.kind == text::TemplateItem::Kind::kToken && first.id == token(TokenRole::kBos);
}

TemplateTokens Tokenizer::template_tokens() const {
  return text::template_tokens_of(parts_->definition);
}

void Tokenizer::start_with_bos() {
  const auto bos = token(TokenRole::kBos);
  if (!bos || adds_bos() || template_tokens().cls_style) return;
  text::Template& single = parts_->post_processor.single;
  if (single.front().kind == text::TemplateItem::Kind::kToken) {
    single.front().id = *bos;
  } else {
    single.insert(single.begin(), {.id = *bos});
  }
  parts_->store_post_processor();
}

void Tokenizer::remove_last_token(const std::string& content) {
  text::Definition& definition = parts_->definition;
  if (definition.added_tokens.find(content) != size() - 1) return;
  definition.added_tokens.remove(content);
  parts_->splitter.update_added_tokens(definition);
}

void Tokenizer::fit_to_model_type(std::string_view model_type) {
  if (model_type == "qwen2" && text::impose_qwen2_steps(parts_->definition)) {
    parts_ = std::make_unique<Parts>(std::move(parts_->definition));
  }
}

std::map<std::string, std::string> Tokenizer::chat_templates() const {
  return text::named_templates(parts_->definition.chat_template);
}

void Tokenizer::set_chat_templates(const std::map<std::string, std::string>& templates) {
  parts_->definition.chat_template = text::template_spec(templates, "chat_template");
}

const std::map<std::string, std::string>& Tokenizer::named_tokens() const {
  return parts_->definition.named_tokens;
}

std::optional<AddedTokenInfo> Tokenizer::added_token(TokenId id) const {
  const auto& tokens = parts_->definition.added_tokens.by_id();
  const auto found = tokens.find(id);
  return found != tokens.end() ? std::optional(info_of(found->second)) : std::nullopt;
}

std::vector<AddedTokenInfo> Tokenizer::added_tokens_in(std::string_view text) const {
  std::vector<AddedTokenInfo> found;
  parts_->splitter.find_added_tokens(
      text, [&](const text::AddedToken& token) { found.push_back(info_of(token)); });
  return found;
}

const std::string& Tokenizer::spelling(TokenId id) const { return parts_->definition.text_of(id); }

bool Tokenizer::passes_type_ids() const { return parts_->definition.passes_type_ids; }

void Tokenizer::set_passes_type_ids(bool passes) { parts_->definition.passes_type_ids = passes; }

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

#include "lockstep/models/detail/chat_setup.h"

#include <spdlog/spdlog.h>

#include "lockstep/base/error.h"
#include "lockstep/text/detail/chat_template.h"

namespace lockstep {
namespace {

void grow_to_tokenizer(ModelSource& source) {
  const std::int64_t rows = std::max(source.architecture.vocabulary, source.tokenizer.size());
  source.config.values()["vocab_size"] = source.architecture.vocabulary = rows;
}

/// Empty if the tokenizer has no such token, and the model will not learn it.
std::optional<TokenId> end_token(ModelSource& source, const std::string& text, bool trains) {
  for (const AddedTokenInfo& token : source.tokenizer.added_tokens_in(text)) {
    if (token.content == text) return token.id;
  }
  if (!trains) return std::nullopt;
  spdlog::info("The chat template ends a turn with {:?}, which becomes a special token", text);
  const TokenId id = source.tokenizer.add_special_token(text);
  grow_to_tokenizer(source);
  return id;
}

void stop_also_at(ModelSource& source, TokenId token) {
  const std::set<TokenId> before = source.end_tokens();
  if (before.contains(token)) return;
  source.new_tokens.insert(token);
  nlohmann::json ids = before;
  ids.insert(ids.begin(), token);
  source.config.values()["eos_token_id"] = ids;
  if (!source.generation_config.is_null()) source.generation_config["eos_token_id"] = ids;
}

/// Some servers read only the tokenizer's EOS. A template that prints it has to keep it.
void make_eos_if_free(Tokenizer& tokenizer, const std::string& text) {
  for (const auto& [name, source] : tokenizer.chat_templates()) {
    if (source.find("eos_token") != std::string::npos) return;
  }
  tokenizer.set_token(TokenRole::kEos, text);
}

}  // namespace

void use_chat_template(ModelSource& source, const Job& job, bool trains, std::string_view reason) {
  if (source.chat) return;
  Tokenizer& tokenizer = source.tokenizer;
  if (tokenizer.chat_templates().empty()) {
    throw InputError(
        "{}, but the tokenizer has no chat template; set chat_template to a Jinja file, or to a "
        "model that has one",
        reason);
  }
  std::vector<std::string> stop_tokens;
  for (const TokenId id : source.end_tokens()) {
    if (const auto token = tokenizer.added_token(id)) stop_tokens.emplace_back(token->content);
  }
  const std::string& kwargs = job.chat.chat_template_kwargs;
  source.chat = std::make_shared<ChatTemplate>(
      tokenizer, job.model.chat_template.empty() ? "the chat template" : job.model.chat_template,
      *jinja::Value::parse_json(kwargs.empty() ? "{}" : kwargs).value().dict(), stop_tokens);

  const TurnEnds& ends = source.chat->ends();
  for (const std::string& text : {ends.tool_call, ends.answer}) {
    if (const std::optional<TokenId> id = end_token(source, text, trains))
      stop_also_at(source, *id);
  }
  if (trains && std::ranges::count(stop_tokens, ends.answer) == 0)
    make_eos_if_free(tokenizer, ends.answer);
}

void hint_at_chat_template(const ModelSource& source, const Job& job) {
  if (source.chat || job.chat.chat == false || source.tokenizer.chat_templates().empty()) return;
  spdlog::info(
      "This model has a chat template, but its prompts are given as they are. Pass --chat to put "
      "them through it, or `--chat false` to keep them so");
}

}  // namespace lockstep

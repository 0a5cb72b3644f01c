#include "chat_layouts.h"

#include <nlohmann/json.hpp>

#include "lockstep/base/error.h"

namespace lockstep::data {
namespace {

constexpr std::int64_t kIgnoredLabel = -100;

EncodedExample encode_messages(const Fields& fields, const AnswerEncoder& encoder) {
  const Chat chat = fields.chat(fields.messages("messages", nullptr));
  return encoder.chat(chat, chat.messages.size());
}

EncodedExample encode_completion(const Fields& fields, const AnswerEncoder& encoder) {
  if (!encoder.has_template())
    return fields.without_context(encoder.plain(fields.text("prompt"), fields.text("completion")));
  const jinja::Value::List completion = fields.messages("completion", "assistant");
  Chat chat = fields.chat(fields.messages("prompt", "user"));
  chat.messages.insert(chat.messages.end(), completion.begin(), completion.end());
  return encoder.chat(chat, completion.size());
}

EncodedExample encode_alpaca(const Fields& fields, const AnswerEncoder& encoder) {
  if (!encoder.has_template())
    return fields.without_context(encoder.plain(fields.instruction(), fields.text("output")));
  if (!fields.has("output")) return {};
  const Chat chat = fields.chat({chat_message("user", fields.instruction()),
                                 chat_message("assistant", fields.text("output"))});
  return encoder.chat(chat, chat.messages.size());
}

std::vector<std::int64_t> whole_numbers(const Fields& fields, std::string_view name) {
  const auto list = nlohmann::json::parse(fields.json(name).to_json(), nullptr, false);
  if (!list.is_array() || !std::ranges::all_of(list, &nlohmann::json::is_number_integer))
    throw InputError("{} must be a list of whole numbers", name);
  return list;
}

EncodedExample encode_tokens(const Fields& fields, const AnswerEncoder& encoder) {
  if (!fields.has("input_ids")) return {};
  const std::vector<std::int64_t> ids = whole_numbers(fields, "input_ids");
  const auto labels = fields.has("labels") ? whole_numbers(fields, "labels") : ids;
  const auto mask = fields.has("attention_mask") ? whole_numbers(fields, "attention_mask")
                                                 : std::vector<std::int64_t>(ids.size(), 1);
  if (labels.size() != ids.size() || mask.size() != ids.size())
    throw InputError("labels and attention_mask must be as long as input_ids");
  EncodedSequence sequence;
  for (std::size_t i = 0; i < ids.size(); ++i) {
    if (mask[i] == 0) continue;
    if (ids[i] < 0 || ids[i] >= encoder.vocabulary())
      throw InputError("the tokenizer has {} tokens, so no id {}", encoder.vocabulary(), ids[i]);
    if (labels[i] != ids[i] && labels[i] != kIgnoredLabel) {
      throw InputError("label {} is {}; as in transformers, it must be its own token's id or {}", i,
                       labels[i], kIgnoredLabel);
    }
    const auto at = static_cast<std::int32_t>(sequence.tokens.size());
    sequence.tokens.push_back(static_cast<TokenId>(ids[i]));
    if (at == 0 || labels[i] == kIgnoredLabel) continue;
    if (sequence.targets.empty() || sequence.targets.back().end < at)
      sequence.targets.push_back({at, at});
    ++sequence.targets.back().end;
  }
  EncodedExample example{{std::move(sequence)}};
  encoder.truncate(example);
  return example;
}

}  // namespace

Layout messages_layout(const std::string& column, const AnswerSettings& settings) {
  return answer_layout({.name = "chats",
                        .columns = {{"messages_column", column}},
                        .optional_columns = chat_columns()},
                       {"messages"}, settings, encode_messages);
}

Layout completion_layout(const std::string& prompt, const std::string& completion,
                         const AnswerSettings& settings) {
  return answer_layout({.name = "prompts and completions",
                        .columns = {{"prompt_column", prompt}, {"response_column", completion}},
                        .optional_columns = chat_columns()},
                       {"prompt", "completion"}, settings, encode_completion);
}

Layout alpaca_layout(const AnswerSettings& settings) {
  Layout layout{.name = "Alpaca's instructions",
                .columns = {{"Alpaca's layout", "instruction"}, {"Alpaca's layout", "output"}},
                .optional_columns = chat_columns()};
  layout.optional_columns.emplace_back("input");
  return answer_layout(layout, {"instruction", "output"}, settings, encode_alpaca);
}

Layout token_layout(const AnswerSettings& settings) {
  return answer_layout({.name = "token ids",
                        .columns = {{"the layout of token ids", "input_ids"}},
                        .optional_columns = {"labels", "attention_mask"}},
                       {"input_ids"}, settings, encode_tokens);
}

}  // namespace lockstep::data

#include "chat_layouts.h"

#include <simdjson.h>

#include <array>

#include "lockstep/base/error.h"

namespace lockstep::data {
namespace {

constexpr std::int64_t kIgnoredLabel = -100;
/// As TRL stores them beside token ids.
constexpr std::array kLossMasks = {"completion_mask", "assistant_masks"};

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

/// Empty if the record has no such cell.
std::vector<std::int64_t> whole_numbers(const Fields& fields, std::string_view name) {
  thread_local simdjson::dom::parser parser;
  std::vector<std::int64_t> numbers;
  if (!fields.has(name)) return numbers;
  simdjson::dom::array list;
  const auto refuse = [&] { throw InputError("{} must be a list of whole numbers", name); };
  if (parser.parse(fields.cell(name)).get(list) != simdjson::SUCCESS) refuse();
  for (const simdjson::dom::element item : list) {
    if (bool flag = false; name != "input_ids" && item.get(flag) == simdjson::SUCCESS) {
      numbers.push_back(flag ? 1 : 0);
    } else if (item.get(numbers.emplace_back()) != simdjson::SUCCESS) {
      refuse();
    }
  }
  return numbers;
}

EncodedExample encode_tokens(const Fields& fields, const AnswerEncoder& encoder) {
  const std::vector<std::int64_t> ids = whole_numbers(fields, "input_ids");
  if (ids.empty()) return {};
  const auto beside_ids = [&](std::string_view name) {
    std::vector<std::int64_t> numbers = whole_numbers(fields, name);
    if (fields.has(name) && numbers.size() != ids.size())
      throw InputError("{} must be as long as input_ids", name);
    return numbers;
  };
  std::vector<std::int64_t> labels = fields.has("labels") ? beside_ids("labels") : ids;
  for (const char* name : kLossMasks) {
    const std::vector<std::int64_t> trained = beside_ids(name);
    for (std::size_t i = 0; i < trained.size(); ++i) {
      if (trained[i] == 0) labels[i] = kIgnoredLabel;
    }
  }
  const std::vector<std::int64_t> mask = beside_ids("attention_mask");
  EncodedSequence sequence;
  for (std::size_t i = 0; i < ids.size(); ++i) {
    if (!mask.empty() && mask[i] == 0) continue;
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
  return answer_layout(
      {.name = "token ids",
       .columns = {{"the layout of token ids", "input_ids"}},
       .optional_columns = {"labels", "attention_mask", kLossMasks[0], kLossMasks[1]}},
      {"input_ids"}, settings, encode_tokens);
}

}  // namespace lockstep::data

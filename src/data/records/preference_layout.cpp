#include <algorithm>
#include <array>

#include "../strings/unicode.h"
#include "chat_layouts.h"
#include "lockstep/base/error.h"

namespace lockstep::data {
namespace {

using Messages = jinja::Value::List;
using Answers = std::array<EncodedExample, 2>;

/// In the order of preference.
constexpr std::array kPromptColumns = {"prompt",        "instruction", "question",
                                       "conversations", "messages",    "input"};
constexpr std::string_view kNoPrompt =
    "chosen and rejected have no common start to take for their prompt; set prompt_column";

/// Empty if the answers' common start is the prompt.
std::string_view prompt_source(const Fields& fields) {
  const auto* found =
      std::ranges::find_if(kPromptColumns, [&](const char* name) { return fields.has(name); });
  return found != kPromptColumns.end() ? *found : "";
}

bool is_same_message(const jinja::Value& one, const jinja::Value& other) {
  return one.to_json() == other.to_json();
}

Answers encode_texts(const Fields& fields, const AnswerEncoder& encoder) {
  const std::string& chosen = fields.text("chosen");
  const std::string& rejected = fields.text("rejected");
  if (const std::string_view source = prompt_source(fields); !source.empty()) {
    const std::string prompt = source == "instruction" ? fields.instruction() : fields.text(source);
    return {encoder.plain(prompt, chosen), encoder.plain(prompt, rejected)};
  }
  std::size_t size =
      whole_characters({chosen.begin(), std::ranges::mismatch(chosen, rejected).in1});
  // As in TRL, a space before the split goes to the answers, whose first tokens hold it.
  if (size > 0 && chosen[size - 1] == ' ') --size;
  if (size == 0) throw InputError("{}", kNoPrompt);
  return {encoder.plain(chosen.substr(0, size), chosen.substr(size)),
          encoder.plain(chosen.substr(0, size), rejected.substr(size))};
}

Answers encode_chats(const Fields& fields, const AnswerEncoder& encoder) {
  std::array answers = {fields.messages("chosen", "assistant"),
                        fields.messages("rejected", "assistant")};
  if (answers[0].empty() || answers[1].empty()) return {};
  Messages prompt;
  const std::string_view source = prompt_source(fields);
  if (role_of(answers[0].front()) != "assistant") {
    // The answers hold their prompt, even if a column repeats it.
    const auto [end, other_end] = std::ranges::mismatch(answers[0], answers[1], is_same_message);
    prompt.assign(answers[0].begin(), end);
    answers[0].erase(answers[0].begin(), end);
    answers[1].erase(answers[1].begin(), other_end);
  } else if (source == "instruction") {
    prompt = {chat_message("user", fields.instruction())};
  } else if (!source.empty()) {
    prompt = fields.messages(source, "user");
  }
  if (prompt.empty()) throw InputError("{}", kNoPrompt);
  const auto encode = [&](const Messages& answer) {
    Chat chat = fields.chat(prompt);
    chat.messages.insert(chat.messages.end(), answer.begin(), answer.end());
    return encoder.chat(chat, answer.size());
  };
  return {encode(answers[0]), encode(answers[1])};
}

EncodedExample encode_preference(const Fields& fields, const AnswerEncoder& encoder) {
  constexpr const char* kBlank = "an answer is blank, or the start of the other";
  if (!fields.has("chosen") || !fields.has("rejected")) return {.skip_reason = kBlank};
  EncodedExample pair;
  for (EncodedExample& answer :
       (encoder.has_template() ? encode_chats : encode_texts)(fields, encoder)) {
    if (answer.sequences.empty())
      return {.skip_reason = answer.skip_reason.empty() ? kBlank : answer.skip_reason};
    if (answer.sequences.size() > 1)
      return {.skip_reason = "an answer has several turns, and the template rewrites earlier ones"};
    pair.sequences.push_back(std::move(answer.sequences[0]));
    pair.truncated = pair.truncated || answer.truncated;
    pair.doubts.merge(answer.doubts);
  }
  if (pair.sequences[0].tokens == pair.sequences[1].tokens)
    pair.doubts.insert("have the same tokens for chosen and rejected, and teach nothing");
  if (!encoder.has_template()) return fields.without_context(std::move(pair));
  return pair;
}

}  // namespace

Layout preference_layout(const PreferenceSettings& columns, const AnswerSettings& settings) {
  const auto or_else = [](const std::string& name, const char* usual) {
    return name.empty() ? usual : name;
  };
  Layout layout{.name = "preferences",
                .columns = {{"chosen_column", or_else(columns.chosen_column, "chosen")},
                            {"rejected_column", or_else(columns.rejected_column, "rejected")}},
                .averages_tokens = false,
                .optional_columns = chat_columns()};
  Names roles = {"chosen", "rejected"};
  if (settings.text.prompt_column.empty()) {
    std::ranges::copy(kPromptColumns, std::back_inserter(layout.optional_columns));
  } else {
    layout.columns.push_back({"prompt_column", settings.text.prompt_column});
    roles.emplace_back("prompt");
  }
  return answer_layout(layout, roles, settings, encode_preference);
}

}  // namespace lockstep::data

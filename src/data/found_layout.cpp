#include "lockstep/data/detail/found_layout.h"

#include <algorithm>

#include "first_file.h"
#include "lockstep/data/detail/layouts.h"
#include "records/chat_layouts.h"
#include "records/fields.h"

namespace lockstep::data {
namespace {

AnswerSettings answer_settings(const Job& job) {
  return {job.text, !job.model.bos_token.empty(), job.chat.assistant_only_loss};
}

bool is_nested(const std::optional<Record>& record, const Layout& layout) {
  return record && (record->nested & ((1U << layout.columns.size()) - 1)) != 0;
}

bool holds_messages(const Record& record, const Layout& layout) {
  return is_nested(record, layout) ||
         std::ranges::any_of(std::span(record.cells).first(layout.columns.size()), is_json_of_chat);
}

/// For prompts and answers that are texts, unless they are messages.
TemplateUse use_for_answers(const Job& job, bool are_messages, TemplateUse otherwise) {
  if (are_messages || job.chat.chat == true) return TemplateUse::kYes;
  return job.chat.chat == false ? TemplateUse::kNo : otherwise;
}

FoundLayout language_layout_of(FirstFile& file, const Job& job) {
  const AnswerSettings settings = answer_settings(job);
  const TextSettings& text = job.text;
  FoundLayout plain{text_layout(text, settings.force_bos), TemplateUse::kNo,
                    !text.response_column.empty()};
  if (!job.chat.messages_column.empty())
    return {messages_layout(job.chat.messages_column, settings), TemplateUse::kYes, true};
  if (text.text_column == "input_ids") {
    Layout layout = token_layout(settings);
    if (is_nested(file.read(layout), layout)) return {std::move(layout)};
  }
  if (!text.text_column.empty() || job.data.rules == DataRules::kVersion1) return plain;

  if (!text.prompt_column.empty()) {
    Layout layout = completion_layout(text.prompt_column, text.response_column, settings);
    if (job.chat.chat != true && !is_nested(file.read(layout), layout)) return plain;
    return {std::move(layout), TemplateUse::kYes, true};
  }
  // What release 0.1.0 took for text stays text, unless it is the JSON of a chat.
  if (job.chat.chat != true) {
    const std::optional<Record> record = file.read(plain.layout);
    if (record && (job.chat.chat == false || !is_json_of_chat(record->cells.at(0)))) return plain;
  }
  for (const char* column : {"messages", "conversations", "conversation"}) {
    if (Layout layout = messages_layout(column, settings); file.read(layout))
      return {std::move(layout), TemplateUse::kYes, true};
  }
  if (Layout layout = completion_layout("prompt", "completion", settings);
      const auto record = file.read(layout))
    return {layout, use_for_answers(job, holds_messages(*record, layout), TemplateUse::kNo), true};
  if (Layout layout = alpaca_layout(settings); file.read(layout))
    return {std::move(layout), use_for_answers(job, false, TemplateUse::kIfThereIsOne), true};
  if (Layout layout = token_layout(settings); file.read(layout)) return {std::move(layout)};
  return plain;
}

FoundLayout preference_layout_of(FirstFile& file, const Job& job) {
  Layout layout = preference_layout(job.preferences, answer_settings(job));
  const std::optional<Record> record = file.read(layout);
  if (!record) return {std::move(layout), use_for_answers(job, false, TemplateUse::kNo), true};
  Names names(layout.columns.size());
  names.insert(names.end(), layout.optional_columns.begin(), layout.optional_columns.end());
  const Fields fields(*record, names);
  const bool are_messages = holds_messages(*record, layout) || fields.holds_messages("prompt") ||
                            fields.holds_messages("conversations") ||
                            fields.holds_messages("messages");
  const bool is_alpaca = fields.has("instruction") && !fields.has("prompt");
  const TemplateUse otherwise = is_alpaca ? TemplateUse::kIfThereIsOne : TemplateUse::kNo;
  return {std::move(layout), use_for_answers(job, are_messages, otherwise), true};
}

FoundLayout with_template_use(FoundLayout found) {
  found.layout.skips_template = found.template_use == TemplateUse::kNo;
  return found;
}

}  // namespace

FoundLayout find_language_layout(const Job& job) {
  return with_template_use(search_first_file(job, language_layout_of));
}
FoundLayout find_preference_layout(const Job& job) {
  return with_template_use(search_first_file(job, preference_layout_of));
}

}  // namespace lockstep::data

#include "lockstep/data/detail/found_layout.h"

#include "formats/first_record.h"
#include "io/file_list.h"
#include "lockstep/base/error.h"
#include "lockstep/data/detail/layouts.h"
#include "records/chat_layouts.h"

namespace lockstep::data {
namespace {

/// The first record of a job's data, in one layout after another.
class FirstFile {
 public:
  explicit FirstFile(const DataSettings& settings) : settings_(&settings) {}

  std::optional<Record> read(const Layout& layout) try {
    if (!file_) file_ = open();
    if (!file_) return std::nullopt;
    if (auto record = first_record(*file_, layout, *settings_)) return record;
    // Telling the encoding for certain reads the whole file, so that comes last.
    if (std::exchange(is_identified_, true)) return std::nullopt;
    Notes notes;
    file_ = identify_text(file_->path, settings_->encoding, no_heartbeat, notes);
    return first_record(*file_, layout, *settings_);
  } catch (const InputError&) {
    return std::nullopt;
  }

 private:
  [[nodiscard]] std::optional<TextFile> open() const {
    for (const auto* patterns :
         {&settings_->train_file, &settings_->validation_file, &settings_->test_file}) {
      if (patterns->empty()) continue;
      for (const fs::path& path : expand_paths("", *patterns, settings_->rules)) {
        if (format_of(path) == FileFormat::kText) return std::nullopt;
        if (fs::file_size(path) > 0) return detect_encoding_from_head(path);
      }
    }
    return std::nullopt;
  }

  const DataSettings* settings_;
  std::optional<TextFile> file_;
  bool is_identified_ = false;
};

AnswerSettings answer_settings(const Job& job) {
  return {job.text, !job.model.bos_token.empty(), job.chat.assistant_only_loss};
}

bool holds_messages(const std::optional<Record>& record, const Layout& layout) {
  return record && (record->nested & ((1U << layout.columns.size()) - 1)) != 0;
}

/// For prompts and answers that are texts, unless they are messages.
TemplateUse use_for_answers(const Job& job, bool are_messages, TemplateUse otherwise) {
  if (are_messages || job.chat.chat == true) return TemplateUse::kYes;
  return job.chat.chat == false ? TemplateUse::kNo : otherwise;
}

}  // namespace

FoundLayout find_language_layout(const Job& job) {
  const AnswerSettings settings = answer_settings(job);
  const TextSettings& text = job.text;
  FoundLayout plain{text_layout(text, settings.force_bos), TemplateUse::kNo,
                    !text.response_column.empty()};
  if (!job.chat.messages_column.empty())
    return {messages_layout(job.chat.messages_column, settings), TemplateUse::kYes, true};
  if (!text.text_column.empty() || job.data.rules == DataRules::kVersion1) return plain;

  FirstFile file(job.data);
  if (!text.prompt_column.empty()) {
    Layout layout = completion_layout(text.prompt_column, text.response_column, settings);
    if (job.chat.chat != true && !holds_messages(file.read(layout), layout)) return plain;
    return {std::move(layout), TemplateUse::kYes, true};
  }
  // What release 0.1.0 took for text stays text.
  if (job.chat.chat != true && file.read(plain.layout)) return plain;
  for (const char* column : {"messages", "conversations", "conversation"}) {
    if (Layout layout = messages_layout(column, settings); file.read(layout))
      return {std::move(layout), TemplateUse::kYes, true};
  }
  if (Layout layout = completion_layout("prompt", "completion", settings);
      const auto record = file.read(layout))
    return {layout, use_for_answers(job, holds_messages(record, layout), TemplateUse::kNo), true};
  if (Layout layout = alpaca_layout(settings); file.read(layout))
    return {std::move(layout), use_for_answers(job, false, TemplateUse::kIfThereIsOne), true};
  if (Layout layout = token_layout(settings); file.read(layout)) return {std::move(layout)};
  return plain;
}

FoundLayout find_preference_layout(const Job& job) {
  Layout layout = preference_layout(job.preferences, answer_settings(job));
  const std::optional<Record> record = FirstFile(job.data).read(layout);
  if (!record) return {std::move(layout), use_for_answers(job, false, TemplateUse::kNo), true};
  Names names(layout.columns.size());
  names.insert(names.end(), layout.optional_columns.begin(), layout.optional_columns.end());
  const Fields fields(*record, names);
  const bool are_messages = holds_messages(record, layout) || fields.is_nested("prompt") ||
                            fields.is_nested("conversations") || fields.is_nested("messages");
  const bool is_alpaca = fields.has("instruction") && !fields.has("prompt");
  const TemplateUse otherwise = is_alpaca ? TemplateUse::kIfThereIsOne : TemplateUse::kNo;
  return {std::move(layout), use_for_answers(job, are_messages, otherwise), true};
}

}  // namespace lockstep::data

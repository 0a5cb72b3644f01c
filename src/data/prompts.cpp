#include "lockstep/data/detail/prompts.h"

#include <spdlog/spdlog.h>

#include "formats/first_record.h"
#include "formats/record_reader.h"
#include "io/file_list.h"
#include "io/input_error.h"
#include "records/fields.h"
#include "strings/unicode.h"

namespace lockstep::data {
namespace {

Layout prompt_layout(const std::string& prompt_column) {
  const auto infer = [](const Names& names, Guess guess, FoundColumns& found) {
    found[0] = infer_single_column(names, "prompt", guess);
  };
  const auto describe = [](const Names& names, const FoundColumns& certain,
                           const FoundColumns& taken) {
    if (certain[0]) return Names();
    return Names{fmt::format("prompt_column is not set; using the column '{}'", names[*taken[0]])};
  };
  Layout layout{.columns = {{"prompt_column", prompt_column}},
                .describe_guesses = describe,
                .keeps_every_row = true};
  if (prompt_column.empty()) layout.infer_columns = infer;
  return layout;
}

using RowSink = std::function<void(const fs::path&, Record)>;

void read_input_rows(const fs::path& input_file, const DataSettings& settings, const Layout& layout,
                     const Heartbeat& heartbeat, const RowSink& on_row) {
  ColumnRequest request(layout, settings.column_names, settings.rules);
  for (const fs::path& path : expand_paths("input_file", {input_file.string()}, settings.rules)) {
    const RecordSink sink = [&](Record record) {
      if (is_blank(record.cells[0])) fail_at(path, record.line, "the prompt is empty");
      on_row(path, std::move(record));
    };
    Notes notes;
    const TextFile file = open_data_file(path, settings.encoding, heartbeat, notes);
    if (format_of(path) == FileFormat::kText) {
      read_lines(file, /*keeps_blank=*/true, sink);
    } else {
      read_records(file, request, sink, notes);
    }
    for (const std::string& note : notes) spdlog::warn("{}: {}", path.string(), note);
  }
}

/// The layout of `input_file`, if the column that it would be read by holds messages.
std::optional<Layout> chat_prompt_layout(const Job& job) {
  const auto with = [](const std::string& key, const std::string& name) {
    return Layout{.columns = {{key, name}},
                  .keeps_every_row = true,
                  .optional_columns = chat_columns(),
                  .takes_nested = true};
  };
  if (!job.chat.messages_column.empty()) return with("messages_column", job.chat.messages_column);
  const TextFile file = glance_at_data_file(
      expand_paths("input_file", {job.input_file.string()}, job.data.rules).at(0));
  if (format_of(file.path) == FileFormat::kText) return std::nullopt;
  const std::string& given = job.text.prompt_column;
  for (const std::string& name : given.empty()
                                     ? Names{"prompt", "messages", "conversations", "conversation"}
                                     : Names{given}) {
    const Layout layout = with("prompt_column", name);
    if (const std::optional<Record> record = first_record(file, layout, job.data)) {
      const bool is_chat = (record->nested & 1U) != 0 ||
                           (job.chat.chat != false && is_json_of_chat(record->cells.at(0)));
      return is_chat ? std::optional(layout) : std::nullopt;
    }
  }
  return std::nullopt;
}

Chat chat_up_to_last_question(const Record& record) {
  Names names = chat_columns();
  names.insert(names.begin(), "messages");
  const Fields fields(record, names);
  Chat chat = fields.chat(fields.messages("messages", nullptr));
  // A tool's result that ends the chat waits for an answer too.
  if (!chat.messages.empty() && role_of(chat.messages.back()) == "tool") return chat;
  while (!chat.messages.empty() && role_of(chat.messages.back()) != "user")
    chat.messages.pop_back();
  if (chat.messages.empty()) throw InputError("the chat has no user's turn to answer");
  return chat;
}

}  // namespace
}  // namespace lockstep::data

namespace lockstep {

std::vector<std::string> read_prompts(const fs::path& input_file, const DataSettings& settings,
                                      const std::string& prompt_column,
                                      const Heartbeat& heartbeat) {
  std::vector<std::string> prompts;
  data::read_input_rows(input_file, settings, data::prompt_layout(prompt_column), heartbeat,
                        [&](const fs::path& /*file*/, data::Record record) {
                          prompts.push_back(std::move(record.cells[0]));
                        });
  if (prompts.empty()) throw InputError("input_file: {} has no prompts", input_file.string());
  return prompts;
}

std::vector<Chat> read_chat_prompts(const Job& job, const Heartbeat& heartbeat) {
  const std::optional<data::Layout> layout = data::chat_prompt_layout(job);
  std::vector<Chat> chats;
  if (!layout) return chats;
  data::read_input_rows(job.input_file, job.data, *layout, heartbeat,
                        [&](const fs::path& file, const data::Record& record) {
                          try {
                            chats.push_back(data::chat_up_to_last_question(record));
                          } catch (const InputError& error) {
                            data::fail_at(file, record.line, "{}", error.what());
                          }
                        });
  return chats;
}

}  // namespace lockstep

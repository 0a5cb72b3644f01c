#include "lockstep/data/detail/prompts.h"

#include <spdlog/spdlog.h>

#include "formats/record_reader.h"
#include "io/file_list.h"
#include "io/input_error.h"
#include "io/line_reader.h"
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

/// Blank lines at the end of the file are left out: they shift no result.
void read_prompt_lines(const TextFile& file, const RecordSink& sink) {
  LineReader lines(file);
  std::int64_t passed = 0;
  for (std::string_view line; lines.next(line);) {
    if (is_blank(line)) continue;
    while (++passed < lines.number()) sink({.cells = {""}, .line = passed});
    sink({.cells = {std::string(line)}, .line = passed});
  }
}

}  // namespace
}  // namespace lockstep::data

namespace lockstep {

std::vector<std::string> read_prompts(const fs::path& input_file, const DataSettings& settings,
                                      const std::string& prompt_column,
                                      const Heartbeat& heartbeat) {
  using data::FileFormat;
  const data::Layout layout = data::prompt_layout(prompt_column);
  data::ColumnRequest request(layout, settings.column_names, settings.rules);
  std::vector<std::string> prompts;
  for (const fs::path& path :
       data::expand_paths("input_file", {input_file.string()}, settings.rules)) {
    const data::RecordSink sink = [&](data::Record record) {
      if (data::is_blank(record.cells[0])) data::fail_at(path, record.line, "the prompt is empty");
      prompts.push_back(std::move(record.cells[0]));
    };
    data::Notes notes;
    const data::TextFile file = data::identify_text(path, settings.encoding, heartbeat, notes);
    const FileFormat format = data::format_of(path);
    if (format == FileFormat::kText) {
      data::read_prompt_lines(file, sink);
    } else if (format == FileFormat::kCsv || format == FileFormat::kTsv) {
      data::read_table(file, request, sink, notes);
    } else {
      data::read_json(file, request, sink, notes);
    }
    for (const std::string& note : notes) spdlog::warn("{}: {}", path.string(), note);
  }
  if (prompts.empty()) throw InputError("input_file: {} has no prompts", input_file.string());
  return prompts;
}

}  // namespace lockstep

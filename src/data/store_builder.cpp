#include "store_builder.h"

#include <algorithm>
#include <map>
#include <utility>

#include "input_error.h"
#include "record_encoder.h"
#include "text_source.h"
#include "text_utils.h"

namespace lockstep::data {
namespace {

/// The text in one task for a worker.
constexpr std::size_t kBatchBytes = std::size_t{1} << 17U;
/// A cut in a stream is trusted only with this much text after it, since the rest is not read yet.
constexpr std::size_t kLookaheadBytes = std::size_t{1} << 12U;
constexpr std::size_t kMaxLabelNames = 10'000;

struct LongPrompts {
  std::int64_t first_line = 0;
  std::int64_t count = 0;
};

class StoreBuilder {
 public:
  StoreBuilder(StoreWriter& writer, const Recipe& recipe, const Job& job,
               const Tokenizer& tokenizer, const CorpusOptions& options)
      : writer_(writer),
        recipe_(recipe),
        tokenizer_(tokenizer),
        request_(job, recipe.kind),
        pipeline_(
            options.threads, [this](TokenBatch batch) { store(std::move(batch)); },
            options.heartbeat) {}

  void add_file(const TextFile& file, std::uint32_t index, Notes notes) {
    if (recipe_.is_stream()) {
      add_stream(file);
    } else {
      add_records(file, index, notes);
    }
    for (std::string& note : notes) summary_.notes.emplace_back(index, std::move(note));
  }

  StoreSummary finish() {
    if (!text_.empty()) submit_text(text_);
    pipeline_.drain();
    for (const auto& [file, prompts] : long_prompts_) {
      summary_.notes.emplace_back(
          file, fmt::format("{} record(s), the first on line {}, are skipped because the prompt "
                            "alone fills max_length ({})",
                            prompts.count, prompts.first_line, recipe_.max_length.value_or(0)));
    }
    return std::move(summary_);
  }

 private:
  void add_stream(const TextFile& file) {
    if (!text_.empty() && !text_.ends_with('\n')) text_ += '\n';
    TextSource source(file);
    // Doubling keeps the search linear in text that cannot be cut.
    std::size_t enough = 2 * kBatchBytes;
    while (source.read(text_)) {
      if (text_.size() < enough) continue;
      submit_up_to_last_cut();
      if (text_.size() > kMaxRecordBytes) {
        throw InputError(
            "{}: the text from {} goes on for more than the limit of {} MiB with no space or line "
            "break at which this tokenizer can pause; break it into lines, and set line_by_line",
            file.path.string(), excerpt(strip(text_)), kMaxRecordMebibytes);
      }
      enough = std::clamp(2 * text_.size(), 2 * kBatchBytes, kMaxRecordBytes + kBatchBytes);
    }
  }

  void submit_up_to_last_cut() {
    std::string_view rest = text_;
    while (rest.size() > kBatchBytes + kLookaheadBytes) {
      std::size_t gap = 0;
      const std::size_t cut =
          tokenizer_.next_safe_cut(rest, whole_characters(rest.substr(0, kBatchBytes)), &gap);
      if (cut + kLookaheadBytes > rest.size()) break;
      submit_text(rest.substr(0, cut));
      rest.remove_prefix(cut + gap);
    }
    text_.erase(0, text_.size() - rest.size());
  }

  void submit_text(std::string_view text) {
    pipeline_.submit(
        [this, text = std::string(text)] { return TokenBatch{.tokens = tokenizer_.encode(text)}; });
  }

  void add_records(const TextFile& file, std::uint32_t index, Notes& notes) {
    std::vector<Record> records;
    std::size_t bytes = 0;
    const auto submit = [&] {
      pipeline_.submit([this, index, batch = std::exchange(records, {})] {
        return encode_records(batch, index, recipe_, tokenizer_);
      });
      bytes = 0;
    };
    const RecordSink sink = [&](Record record) {
      for (const std::string& cell : record.cells) bytes += sizeof(std::string) + cell.size();
      records.push_back(std::move(record));
      if (bytes >= kBatchBytes) submit();
    };
    const Reading reading = recipe_.files[index].reading;
    if (reading == Reading::kJson) read_json(file, request_, sink, notes);
    if (reading == Reading::kTable) read_table(file, request_, sink, notes);
    if (reading == Reading::kLines) read_lines(file, sink);
    submit();
  }

  static void read_lines(const TextFile& file, const RecordSink& sink) {
    LineReader lines(file);
    for (std::string_view line; lines.next(line);) {
      if (!is_blank(line)) sink({.cells = {std::string(line)}, .line = lines.number()});
    }
  }

  void store(TokenBatch batch) {
    for (std::size_t i = 0; i < batch.label_names.size(); ++i) {
      if (!batch.label_names[i].empty()) name_label(batch.entries[i], batch.label_names[i]);
    }
    writer_.append(batch.tokens, batch.entries);
    summary_.skipped += batch.skipped;
    for (const auto& [file, line] : batch.long_prompts) {
      ++long_prompts_.try_emplace(file, LongPrompts{.first_line = line}).first->second.count;
    }
  }

  void name_label(StoreEntry& entry, const std::string& name) {
    const auto [found, added] = label_indices_.try_emplace(fold(name), label_indices_.size());
    if (added) summary_.label_names.push_back(name);
    if (label_indices_.size() > kMaxLabelNames) {
      fail_at(recipe_.files[entry.file].path, entry.line,
              "there are over {} different labels such as {}; is label_column the right one?",
              kMaxLabelNames, excerpt(name));
    }
    entry.label_name = static_cast<std::int32_t>(found->second);
  }

  StoreWriter& writer_;
  const Recipe& recipe_;
  const Tokenizer& tokenizer_;
  ColumnRequest request_;
  StoreSummary summary_;
  std::map<std::string, std::size_t> label_indices_;
  std::map<std::uint32_t, LongPrompts> long_prompts_;  // By file.
  std::string text_;                                   // Of a stream: read, but not yet submitted.
  BatchPipeline pipeline_;                             // Last, so that its workers stop first.
};

}  // namespace

StoreSummary fill_store(StoreWriter& writer, const Recipe& recipe, const Job& job,
                        const Tokenizer& tokenizer, const CorpusOptions& options) {
  StoreBuilder builder(writer, recipe, job, tokenizer, options);
  for (std::uint32_t index = 0; index < recipe.files.size(); ++index) {
    Notes notes;
    const TextFile file =
        identify_text(recipe.files[index].path, job.data.encoding, options.heartbeat, notes);
    builder.add_file(file, index, std::move(notes));
  }
  return builder.finish();
}

}  // namespace lockstep::data

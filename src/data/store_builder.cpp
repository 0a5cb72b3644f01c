#include "store_builder.h"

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
    if (!text_.empty()) submit_text(text_.size());
    pipeline_.drain();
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
      const std::size_t from = whole_characters(std::string_view(text_).substr(0, kBatchBytes));
      const std::size_t cut = tokenizer_.next_safe_cut(text_, from);
      const bool trusted = cut + kLookaheadBytes <= text_.size();
      if (trusted) submit_text(cut);
      enough = 2 * (trusted ? kBatchBytes : text_.size());
    }
  }

  void submit_text(std::size_t length) {
    pipeline_.submit([this, text = text_.substr(0, length)] {
      return TokenBatch{.tokens = tokenizer_.encode(text)};
    });
    text_.erase(0, length);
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
  std::string text_;        // Of a stream: read, but not yet submitted.
  BatchPipeline pipeline_;  // Last, so that its workers stop first.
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

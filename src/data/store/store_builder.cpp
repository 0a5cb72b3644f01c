#include "store_builder.h"

#include <algorithm>
#include <map>
#include <utility>

#include "../formats/record_reader.h"
#include "../io/input_error.h"
#include "../io/text_source.h"
#include "../records/label_advice.h"
#include "../strings/excerpt.h"
#include "../strings/unicode.h"
#include "batch_pipeline.h"

namespace lockstep::data {
namespace {

/// How much text a worker thread gets at a time.
constexpr std::size_t kBatchBytes = std::size_t{1} << 17U;
/// A cut in a stream is trusted only with this much text after it, since the rest is not read yet.
constexpr std::size_t kLookaheadBytes = std::size_t{1} << 12U;
constexpr std::size_t kMaxLabelNames = 10'000;

struct Tally {
  std::int64_t first_line = 0;
  std::int64_t count = 0;
};

class StoreBuilder {
 public:
  StoreBuilder(StoreWriter& writer, const StoreSpec& spec, const Tokenizer& tokenizer,
               const CorpusOptions& options)
      : writer_(writer),
        spec_(spec),
        tokenizer_(tokenizer),
        request_(spec.layout, spec.column_names, spec.rules, spec.chosen_columns),
        pipeline_(
            options.threads, [this](TokenBatch batch) { store(std::move(batch)); },
            options.heartbeat) {}

  void add_file(const TextFile& file, std::uint32_t index, Notes notes) {
    if (spec_.is_stream()) {
      add_stream(file);
    } else {
      add_records(file, index, notes);
    }
    for (std::string& note : notes) summary_.notes.emplace_back(index, std::move(note));
  }

  StoreSummary finish() {
    if (!text_.empty()) submit_text(text_);
    pipeline_.drain();
    for (const auto& [where, tally] : noted_) {
      summary_.notes.emplace_back(
          where.first,
          fmt::format("{} record(s), the first on {} {}, {}", tally.count,
                      line_or_row(spec_.files[where.first].path), tally.first_line, where.second));
    }
    summary_.columns = request_.chosen();
    summary_.class_names = request_.class_names();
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
        [this, text = std::string(text)] { return TokenBatch{{tokenizer_.encode(text)}}; });
  }

  void add_records(const TextFile& file, std::uint32_t index, Notes& notes) {
    std::vector<Record> records;
    std::size_t bytes = 0;
    const auto submit = [&] {
      pipeline_.submit([this, index, batch = std::exchange(records, {})] {
        return encode_records(batch, index, spec_);
      });
      bytes = 0;
    };
    const RecordSink sink = [&](Record record) {
      for (const std::string& cell : record.cells) bytes += sizeof(std::string) + cell.size();
      records.push_back(std::move(record));
      if (bytes >= kBatchBytes) submit();
    };
    if (spec_.files[index].reading == Reading::kLines) {
      read_lines(file, spec_.layout.keeps_every_row, sink);
    } else {
      read_records(file, request_, sink, notes);
    }
    submit();
  }

  void store(TokenBatch batch) {
    for (std::size_t i = 0; i < batch.label_names.size(); ++i) {
      if (!batch.label_names[i].empty()) name_label(batch.rows.entries[i], batch.label_names[i]);
    }
    if (const auto start = spec_.block_start()) start_blocks(batch.rows.tokens, *start);
    writer_.append(std::move(batch.rows));
    summary_.skipped += batch.skipped;
    for (const auto& [file, line, note] : batch.noted) {
      ++noted_.try_emplace({file, note}, Tally{.first_line = line}).first->second.count;
    }
  }

  /// An example is a view of the store, so the store holds each block's first token too.
  void start_blocks(std::vector<TokenId>& tokens, TokenId start) {
    std::vector<TokenId> blocks;
    for (const TokenId token : tokens) {
      const bool first = (stream_length_ + std::ssize(blocks)) % spec_.encoder.max_length == 0;
      if (first && token != start) blocks.push_back(start);
      blocks.push_back(token);
    }
    stream_length_ += std::ssize(blocks);
    tokens = std::move(blocks);
  }

  void name_label(StoreEntry& entry, const std::string& name) {
    const auto [found, added] = label_indices_.try_emplace(fold(name), label_indices_.size());
    if (added) summary_.label_names.push_back(name);
    if (label_indices_.size() > kMaxLabelNames) {
      fail_at(spec_.files[entry.file].path, entry.line,
              "there are over {} different labels such as {}; {}", kMaxLabelNames, excerpt(name),
              kAdviceOnTextsAsLabels);
    }
    entry.label_name = static_cast<std::int32_t>(found->second);
  }

  StoreWriter& writer_;
  const StoreSpec& spec_;
  const Tokenizer& tokenizer_;
  ColumnRequest request_;
  StoreSummary summary_;
  std::map<std::string, std::size_t> label_indices_;
  std::map<std::pair<std::uint32_t, std::string>, Tally> noted_;  // By file and note.
  std::int64_t stream_length_ = 0;
  std::string text_;        // Of a stream: read, but not yet submitted.
  BatchPipeline pipeline_;  // Last, so that its workers stop first.
};

/// Reads the file until the request has chosen its columns, if they have names there.
void choose_by_first_record(const SourceFile& source, const StoreSpec& spec, ColumnRequest& request,
                            const Heartbeat& heartbeat) {
  struct Enough : std::exception {};
  if (source.reading != Reading::kRecords || !request.chosen().empty()) return;
  Notes notes;
  try {
    read_records(
        open_data_file(source.path, spec.encoding, heartbeat, notes), request,
        [](const Record& /*record*/) { throw Enough(); }, notes);
  } catch (const Enough&) {
    return;
  }
}

}  // namespace

void hash_files(StoreSpec& spec, const Heartbeat& heartbeat) {
  const auto has_columns = [](const SourceFile& file) { return is_columnar(format_of(file.path)); };
  const bool needs_choice = std::ranges::any_of(spec.files, has_columns);
  ColumnRequest request(spec.layout, spec.column_names, spec.rules, spec.chosen_columns);
  for (SourceFile& file : spec.files) {
    file.digest = has_columns(file) ? hash_used_columns(file.path, request, heartbeat)
                                    : hash_file(file.path, heartbeat);
    if (needs_choice) choose_by_first_record(file, spec, request, heartbeat);
  }
}

StoreSummary fill_store(StoreWriter& writer, const StoreSpec& spec, const Tokenizer& tokenizer,
                        const CorpusOptions& options) {
  StoreBuilder builder(writer, spec, tokenizer, options);
  for (std::uint32_t index = 0; index < spec.files.size(); ++index) {
    const SourceFile& source = spec.files[index];
    try {
      Notes notes;
      const TextFile file =
          open_data_file(source.path, spec.encoding, options.heartbeat, notes, source.digest);
      builder.add_file(file, index, std::move(notes));
    } catch (const InputError&) {
      // A file that is half written looks broken before its end is reached. Parquet and Arrow do
      // not get this far without their end.
      if (is_columnar(format_of(source.path)) ||
          hash_file(source.path, options.heartbeat) == source.digest)
        throw;
      throw FileChanged(source.path);
    }
  }
  return builder.finish();
}

Names first_columns(const StoreSpec& spec, const Heartbeat& heartbeat) {
  ColumnRequest request(spec.layout, spec.column_names, spec.rules);
  for (const SourceFile& source : spec.files)
    choose_by_first_record(source, spec, request, heartbeat);
  return request.chosen();
}

}  // namespace lockstep::data

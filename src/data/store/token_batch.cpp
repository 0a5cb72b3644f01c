#include "token_batch.h"

#include <algorithm>

#include "../io/input_error.h"

namespace lockstep::data {
namespace {

/// A faulty encoder would otherwise train on shifted targets with no error.
void check_sequence(const EncodedSequence& sequence, const StoreSpec& spec, const fs::path& file,
                    std::int64_t line) {
  const std::int64_t length = std::ssize(sequence.tokens);
  // An empty pair to score has no tokens if the tokenizer adds no special ones.
  bool valid = (length > 0 || !spec.layout.has_targets) &&
               (spec.encoder.blocks || spec.encoder.assemble || length <= spec.encoder.max_length);
  std::int32_t first_allowed = 1;
  for (const TokenSpan span : sequence.targets) {
    valid = valid && first_allowed <= span.begin && span.begin < span.end && span.end <= length;
    first_allowed = span.end;
  }
  if (valid) return;
  fail_at(file, line,
          "the encoder of layout '{}' gave a sequence with an invalid length or target span",
          spec.layout.name);
}

bool has_nothing_to_learn(const EncodedExample& example, const Layout& layout) {
  if (!layout.has_targets) return example.sequences.empty();
  return std::ranges::all_of(example.sequences,
                             [](const EncodedSequence& one) { return one.targets.empty(); });
}

}  // namespace

TokenBatch encode_records(std::span<const Record> records, std::uint32_t file,
                          const StoreSpec& spec) {
  TokenBatch batch;
  StoreRows& rows = batch.rows;
  for (const Record& record : records) {
    EncodedExample example = spec.encoder.encode(record, spec.files[file].path);
    for (const std::string& doubt : example.doubts)
      batch.noted.push_back({file, record.line, doubt});
    if (has_nothing_to_learn(example, spec.layout)) {
      ++batch.skipped;
      if (!example.skip_reason.empty())
        batch.noted.push_back({file, record.line, "are skipped because " + example.skip_reason});
      continue;
    }
    for (EncodedSequence& sequence : example.sequences) {
      check_sequence(sequence, spec, spec.files[file].path, record.line);
      rows.spans.insert(rows.spans.end(), sequence.targets.begin(), sequence.targets.end());
      StoreEntry& entry = rows.entries.emplace_back(
          StoreEntry{.offset = rows.tokens.size(),
                     .length = static_cast<std::int32_t>(sequence.tokens.size()),
                     .second_type_start = sequence.second_type_start,
                     .spans_end = rows.spans.size(),
                     .group = example.group,
                     .label = sequence.label,
                     .truncated = example.truncated,
                     .line = record.line});
      entry.file = file;
      rows.tokens.insert(rows.tokens.end(), sequence.tokens.begin(), sequence.tokens.end());
      batch.label_names.push_back(std::move(sequence.label_name));
    }
    rows.example_ends.push_back(rows.entries.size());
  }
  return batch;
}

}  // namespace lockstep::data

#include "record_encoder.h"

#include <algorithm>
#include <optional>

#include "input_error.h"
#include "text_utils.h"

namespace lockstep::data {
namespace {

struct Encoded {
  std::vector<TokenId> tokens;
  StoreEntry entry;
  std::string label_name;
};

void append(std::vector<TokenId>& tokens, const std::vector<TokenId>& more) {
  tokens.insert(tokens.end(), more.begin(), more.end());
}

std::optional<Encoded> encode_text(const Record& record, const Recipe& recipe,
                                   const Tokenizer& tokenizer) {
  const std::string& learned = record.cells.back();
  if (is_blank(learned)) return std::nullopt;
  Encoded encoded;
  std::vector<TokenId>& tokens = encoded.tokens;
  if (recipe.bos) tokens.push_back(*recipe.bos);
  if (recipe.kind == RecordKind::kPromptResponse) append(tokens, tokenizer.encode(record.cells[0]));
  const std::int64_t first_target = std::max<std::int64_t>(1, std::ssize(tokens));
  append(tokens, tokenizer.encode(learned));
  tokens.push_back(*recipe.eos);
  if (recipe.max_length && std::ssize(tokens) > *recipe.max_length) {
    tokens.resize(*recipe.max_length);
    encoded.entry.cut = 1;
  }
  if (first_target >= std::ssize(tokens)) return std::nullopt;
  encoded.entry.boundary = static_cast<std::int32_t>(first_target);
  return encoded;
}

Encoded encode_pair(const Record& record, const Recipe& recipe, const Tokenizer& tokenizer) {
  PairEncoding pair =
      tokenizer.encode_pair(strip(record.cells[0]), strip(record.cells[1]), recipe.max_length);
  return {std::move(pair.ids), {.boundary = pair.second_type_start, .cut = pair.cut}};
}

std::optional<Encoded> encode_labelled_pair(const Record& record, const fs::path& path,
                                            const Recipe& recipe, const Tokenizer& tokenizer) {
  if (std::ranges::any_of(std::span(record.cells).first(3), is_blank)) return std::nullopt;
  Encoded encoded = encode_pair(record, recipe, tokenizer);
  const std::string_view label = strip(record.cells[2]);
  if (const auto number = parse_number(label, record.decimal_commas)) {
    encoded.entry.label = *number;
  } else {
    encoded.label_name = label;
  }
  if (record.cells.size() > 3) {
    const std::string_view group = strip(record.cells[3]);
    if (group.empty()) fail_at(path, record.line, "the cell of group_column is empty");
    encoded.entry.group = hash64(group);
  }
  return encoded;
}

std::optional<Encoded> encode(const Record& record, const fs::path& path, const Recipe& recipe,
                              const Tokenizer& tokenizer) {
  if (recipe.kind == RecordKind::kPairToScore) return encode_pair(record, recipe, tokenizer);
  if (recipe.kind == RecordKind::kLabelledPair) {
    return encode_labelled_pair(record, path, recipe, tokenizer);
  }
  return encode_text(record, recipe, tokenizer);
}

}  // namespace

TokenBatch encode_records(std::span<const Record> records, std::uint32_t file, const Recipe& recipe,
                          const Tokenizer& tokenizer) {
  TokenBatch batch;
  for (const Record& record : records) {
    auto encoded = encode(record, recipe.files[file].path, recipe, tokenizer);
    if (!encoded) {
      ++batch.skipped;
      if (recipe.kind == RecordKind::kPromptResponse && recipe.max_length &&
          !is_blank(record.cells.back())) {
        batch.long_prompts.emplace_back(file, record.line);
      }
      continue;
    }
    append(batch.tokens, encoded->tokens);
    StoreEntry& entry = batch.entries.emplace_back(encoded->entry);
    entry.length = static_cast<std::int32_t>(encoded->tokens.size());
    entry.file = file;
    entry.line = record.line;
    batch.label_names.push_back(std::move(encoded->label_name));
  }
  return batch;
}

}  // namespace lockstep::data

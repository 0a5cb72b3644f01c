#include "recipe.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <limits>

#include "file_list.h"
#include "lockstep/base/error.h"
#include "lockstep/base/hash.h"
#include "row_reader.h"
#include "token_store.h"

namespace lockstep::data {
namespace {

constexpr std::int64_t kDefaultBlockSize = 1024;

bool starts_with_text_header(const fs::path& path) {
  return std::ranges::any_of(std::string_view("\t,;"), [&](char separator) {
    Row row;
    try {
      RowReader(glance_at_text(path), {.separator = separator, .quotes = false}).next(row);
    } catch (const InputError&) {
      return false;  // A line beyond the limits of a table is fine in a stream.
    }
    return find_column(row.cells, "text").has_value();
  });
}

Reading reading_of(const fs::path& path, RecordKind kind, const Job& job) {
  const FileFormat format = format_of(path);
  if (format == FileFormat::kJson || format == FileFormat::kJsonLines) return Reading::kJson;
  if (format != FileFormat::kText || kind != RecordKind::kText || !job.data.column_names.empty()) {
    return Reading::kTable;
  }
  // `text` is also what Hugging Face calls the content of a plain text file.
  const std::string& column = job.text.text_column;
  if (!column.empty() && (column != "text" || starts_with_text_header(path))) {
    return Reading::kTable;
  }
  return job.text.line_by_line ? Reading::kLines : Reading::kStream;
}

std::vector<SourceFile> find_files(const std::string& key, const std::vector<std::string>& patterns,
                                   RecordKind kind, const Job& job) {
  std::vector<SourceFile> files;
  for (const fs::path& path : expand_paths(key, patterns)) {
    files.push_back({path, reading_of(path, kind, job)});
    if ((files.back().reading == Reading::kStream) != (files[0].reading == Reading::kStream)) {
      throw InputError(
          "{} mixes running text with records ({} and {}); use one kind, or set line_by_line", key,
          files[0].path.string(), path.string());
    }
  }
  return files;
}

std::int64_t checked_max_length(const Job& job, std::int64_t least, std::int64_t limit) {
  const std::int64_t length = job.text.max_length.value_or(limit);
  if (length > limit) {
    throw InputError("max_length: {} is more than the model takes; set it to {} or less", length,
                     limit);
  }
  if (length < least) {
    throw InputError("max_length: {} leaves no room for text; set it to {} or more", length, least);
  }
  return length;
}

void set_lengths(Recipe& recipe, const Job& job, const Tokenizer& tokenizer, std::int64_t limit) {
  if (is_pair(recipe.kind)) {
    const std::int64_t specials = std::ssize(tokenizer.encode_pair("", "", std::nullopt).ids);
    recipe.max_length = checked_max_length(job, specials + 2, limit);
    return;
  }
  const std::int64_t max_length = checked_max_length(job, 2, limit);
  if (job.text.block_size) {
    recipe.block_size = std::min(*job.text.block_size, limit);
  } else if (recipe.is_stream()) {
    recipe.block_size = std::min(kDefaultBlockSize, max_length);
  } else {
    recipe.max_length = max_length;
  }
}

void set_special_tokens(Recipe& recipe, const Job& job, const Tokenizer& tokenizer) {
  if (!job.model.bos_token.empty() || tokenizer.adds_bos()) {
    recipe.bos = tokenizer.token(TokenRole::kBos);
  }
  recipe.eos = tokenizer.token(TokenRole::kEos);
  if (!recipe.eos) {
    throw InputError("the tokenizer has no token to end a record with; set eos_token");
  }
}

}  // namespace

RecordKind record_kind_of(const Job& job) {
  if (job.task == TaskKind::kCrossEncoder) return RecordKind::kLabelledPair;
  return job.text.prompt_column.empty() ? RecordKind::kText : RecordKind::kPromptResponse;
}

Recipe make_recipe(const std::string& key, const std::vector<std::string>& patterns,
                   RecordKind kind, const Job& job, const Tokenizer& tokenizer,
                   std::int64_t model_limit) {
  Recipe recipe{.key = key, .files = find_files(key, patterns, kind, job), .kind = kind};
  constexpr std::int64_t kLongest = std::numeric_limits<std::int32_t>::max();
  set_lengths(recipe, job, tokenizer, model_limit > 0 ? std::min(model_limit, kLongest) : kLongest);
  if (!is_pair(kind) && !recipe.is_stream()) set_special_tokens(recipe, job, tokenizer);
  return recipe;
}

std::string store_key(const Recipe& recipe, const Job& job, const Tokenizer& tokenizer,
                      const Heartbeat& heartbeat) {
  Hasher hasher;
  hasher.add_field(fmt::format("{} {} {} {} {} {} {}", kStoreVersion, static_cast<int>(recipe.kind),
                               recipe.max_length.value_or(-1), recipe.bos.value_or(-1),
                               recipe.eos.value_or(-1), job.data.column_names,
                               job.pairs.pair_columns));
  for (const std::string& field :
       {tokenizer.fingerprint(), job.data.encoding, job.text.text_column, job.text.prompt_column,
        job.text.response_column, job.pairs.label_column, job.pairs.group_column}) {
    hasher.add_field(field);
  }
  for (const auto& [path, reading] : recipe.files) {
    hasher.add_field(fmt::format("{} {} {}", hash_file(path, heartbeat), static_cast<int>(reading),
                                 static_cast<int>(format_of(path))));
  }
  return hasher.hex();
}

}  // namespace lockstep::data

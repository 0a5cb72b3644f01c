#include "store_spec.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <limits>

#include "../formats/columns.h"
#include "../formats/row_reader.h"
#include "../io/file_list.h"
#include "lockstep/base/error.h"
#include "lockstep/base/hash.h"
#include "token_store.h"

namespace lockstep::data {
namespace {

bool starts_with_text_header(const fs::path& path) {
  return std::ranges::any_of(std::string_view("\t,;"), [&](char separator) {
    Row row;
    try {
      RowReader(detect_encoding_from_head(path), {.separator = separator, .quotes = false})
          .next(row);
    } catch (const InputError&) {
      return false;  // A line that is too long for a table is fine in running text.
    }
    return find_column(row.cells, "text").has_value();
  });
}

Reading reading_of(const fs::path& path, const StoreSpec& spec) {
  const PlainText plain_text = spec.layout.plain_text;
  if (format_of(path) != FileFormat::kText || plain_text == PlainText::kTable ||
      !spec.column_names.empty()) {
    return Reading::kRecords;
  }
  // `text` is also what Hugging Face calls the content of a plain text file.
  const std::string& column = spec.layout.columns[0].name;
  if (!column.empty() && (column != "text" || starts_with_text_header(path))) {
    return Reading::kRecords;
  }
  return plain_text == PlainText::kLines ? Reading::kLines : Reading::kStream;
}

}  // namespace

StoreSpec make_store_spec(const DataSource& source, const DataSettings& settings,
                          const Tokenizer& tokenizer, const CorpusOptions& options) {
  const auto& [key, patterns, layout] = source;
  StoreSpec spec{.key = key,
                 .name = patterns.at(0),
                 .encoding = settings.encoding,
                 .column_names = settings.column_names,
                 .rules = settings.rules,
                 .layout = layout};
  for (const fs::path& path : expand_paths(key, patterns, settings.rules, &spec.warnings)) {
    spec.files.push_back({path, reading_of(path, spec)});
    if ((spec.files.back().reading == Reading::kStream) != spec.is_stream()) {
      // What passes for running text may be an archive or a workbook, which this refuses.
      detect_encoding_from_head(spec.is_stream() ? spec.files[0].path : path);
      throw InputError(
          "{} mixes running text with records ({} and {}); use one kind, set line_by_line, or make "
          "them separate entries and set train_weights",
          key, spec.files[0].path.string(), path.string());
    }
  }
  constexpr std::int64_t kLongest = std::numeric_limits<std::int32_t>::max();
  const std::int64_t model_limit = options.model_limit;
  spec.encoder = layout.make_encoder(
      {&tokenizer, model_limit > 0 ? std::min(model_limit, kLongest) : kLongest, spec.is_stream(),
       settings.rules, layout.skips_template ? nullptr : options.chat_template,
       key == "train_file"});
  return spec;
}

std::string cache_key(const StoreSpec& spec, const Tokenizer& tokenizer) {
  Hasher hasher;
  hasher.add_field(fmt::format("{} {} {} {}", kStoreVersion, static_cast<int>(spec.rules),
                               spec.column_names, spec.chosen_columns));
  if (const auto start = spec.block_start()) {
    hasher.add_field(fmt::format("{} {}", *start, spec.encoder.max_length));
  }
  for (const std::string& field :
       {tokenizer.fingerprint(), spec.encoding, spec.layout.name, spec.encoder.fingerprint}) {
    hasher.add_field(field);
  }
  for (const auto& [key, name] : spec.layout.columns) hasher.add_field(key).add_field(name);
  for (const auto& [path, reading, digest] : spec.files) {
    hasher.add_field(fmt::format("{} {} {}", digest, static_cast<int>(reading),
                                 static_cast<int>(format_of(path))));
  }
  return hasher.hex();
}

}  // namespace lockstep::data

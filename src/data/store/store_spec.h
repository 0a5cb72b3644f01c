#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lockstep/base/files.h"
#include "lockstep/data/corpus.h"
#include "lockstep/data/detail/sources.h"

namespace lockstep::data {

enum class Reading { kStream, kLines, kRecords };

struct SourceFile {
  fs::path path;
  Reading reading = Reading::kStream;
  /// Of the bytes that the store is named for and built from. Set by `hash_files`.
  std::string digest;
};

/// How the files of one source become a token store.
struct StoreSpec {
  std::string key;
  /// The first path or glob, for messages.
  std::string name;
  std::vector<SourceFile> files;
  /// The job's keys of these names.
  std::string encoding;
  Names column_names;
  DataRules rules = kNewestDataRules;
  /// The columns that an earlier key's files were read by, if any.
  Names chosen_columns;
  Layout layout;
  Encoder encoder;
  /// About the files that a folder leaves out.
  Names warnings;

  [[nodiscard]] bool is_stream() const { return files.front().reading == Reading::kStream; }
  /// The token that the store holds at the start of every block, if any.
  [[nodiscard]] std::optional<TokenId> block_start() const {
    return is_stream() ? encoder.block_start : std::nullopt;
  }
};

/// Finds the files and makes the layout's encoder.
StoreSpec make_store_spec(const DataSource& source, const DataSettings& settings,
                          const Tokenizer& tokenizer, const CorpusOptions& options);

/// A hash of everything that decides the store's content, and of nothing else.
std::string cache_key(const StoreSpec& spec, const Tokenizer& tokenizer);

}  // namespace lockstep::data

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lockstep/base/files.h"
#include "lockstep/data/corpus.h"
#include "lockstep/data/detail/layout.h"

namespace lockstep::data {

enum class Reading { kStream, kLines, kTable, kJson };

struct SourceFile {
  fs::path path;
  Reading reading = Reading::kStream;
  /// Of the bytes that the store is named for and built from. Set by `hash_files`.
  std::string digest;
};

/// How the files of one key, such as `train_file`, become a token store.
struct StoreSpec {
  std::string key;
  std::vector<SourceFile> files;
  /// The job's keys of these names.
  std::string encoding;
  Names column_names;
  DataRules rules = kNewestDataRules;
  /// The columns that an earlier key's files were read by, if any.
  Names chosen_columns;
  Layout layout;
  Encoder encoder;

  [[nodiscard]] bool is_stream() const { return files.front().reading == Reading::kStream; }
  /// The token that the store holds at the start of every block, if any.
  [[nodiscard]] std::optional<TokenId> block_start() const {
    return is_stream() ? encoder.block_start : std::nullopt;
  }
};

/// Finds the files and makes the layout's encoder.
StoreSpec make_store_spec(const std::string& key, const std::vector<std::string>& patterns,
                          const Layout& layout, const DataSettings& settings,
                          const Tokenizer& tokenizer, const CorpusOptions& options);

void hash_files(StoreSpec& spec, const Heartbeat& heartbeat);

/// A hash of everything that decides the store's content, and of nothing else.
std::string cache_key(const StoreSpec& spec, const Tokenizer& tokenizer);

}  // namespace lockstep::data

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "columns.h"
#include "lockstep/base/files.h"
#include "lockstep/data/corpus.h"

namespace lockstep::data {

enum class Reading { kStream, kLines, kTable, kJson };

struct SourceFile {
  fs::path path;
  Reading reading = Reading::kStream;
};

/// How the files of one key become tokens and examples.
struct Recipe {
  std::string key;
  std::vector<SourceFile> files;
  RecordKind kind = RecordKind::kText;
  /// Set when the examples are blocks: of a stream, or of joined records.
  std::optional<std::int64_t> block_size;
  /// Set when the examples are records.
  std::optional<std::int64_t> max_length;
  std::optional<TokenId> bos, eos;

  [[nodiscard]] bool is_stream() const { return files.front().reading == Reading::kStream; }
};

RecordKind record_kind_of(const Job& job);

/// Finds the files and checks the text keys against the model.
Recipe make_recipe(const std::string& key, const std::vector<std::string>& patterns,
                   RecordKind kind, const Job& job, const Tokenizer& tokenizer,
                   std::int64_t model_limit);

/// A hash of all that decides the store's content, and of nothing else.
std::string store_key(const Recipe& recipe, const Job& job, const Tokenizer& tokenizer,
                      const Heartbeat& heartbeat);

}  // namespace lockstep::data

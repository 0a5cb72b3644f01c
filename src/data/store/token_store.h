#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "lockstep/base/files.h"
#include "lockstep/base/hash.h"
#include "lockstep/text/detail/token_span.h"
#include "lockstep/text/tokenizer.h"

namespace lockstep::data {

/// Changes with the format below, and whenever the same files would be read differently.
inline constexpr std::uint64_t kStoreVersion = 5;

/// What the store keeps about one sequence.
struct StoreEntry {
  static constexpr std::int32_t kNumericLabel = -1;

  /// Where its tokens are.
  std::uint64_t offset = 0;
  std::int32_t length = 0;
  std::int32_t second_type_start = 0;
  /// Its target spans end at this index, and begin where the previous entry's end.
  std::uint64_t spans_end = 0;
  std::uint64_t group = 0;
  /// The label as the file has it: a number, or an index into StoreSummary::label_names.
  double label = 0;
  std::int32_t label_name = kNumericLabel;
  std::uint32_t file : 31 = 0;
  std::uint32_t truncated : 1 = 0;
  std::int64_t line = 0;
};
static_assert(sizeof(StoreEntry) == 56);

/// The store's tables, or a part of them. Running text has tokens only.
template <template <class> class Table>
struct StoreTables {
  Table<TokenId> tokens;
  Table<StoreEntry> entries;
  Table<TokenSpan> spans;
  /// Each example's entries end at this index, and begin where the previous example's end.
  Table<std::uint64_t> example_ends;

  [[nodiscard]] std::span<const StoreEntry> entries_of(std::size_t example) const {
    const std::uint64_t begin = example > 0 ? example_ends[example - 1] : 0;
    return std::span(entries).subspan(begin, example_ends[example] - begin);
  }
  /// The entry must be an element of `entries`, not a copy.
  [[nodiscard]] std::span<const TokenSpan> spans_of(const StoreEntry& entry) const {
    const std::uint64_t begin = &entry > entries.data() ? (&entry - 1)->spans_end : 0;
    return std::span(spans).subspan(begin, entry.spans_end - begin);
  }
  /// Whether the example is one sequence whose targets, if any, run to its end.
  [[nodiscard]] bool is_simple(std::size_t example) const {
    const std::span<const StoreEntry> own = entries_of(example);
    const std::span<const TokenSpan> targets = spans_of(own[0]);
    return own.size() == 1 &&
           (targets.empty() || (targets.size() == 1 && targets[0].end == own[0].length));
  }
};

template <class T>
using OwnedTable = std::vector<T>;
template <class T>
using MappedTable = std::span<const T>;

/// Rows to append. Their indices count from their own first row.
using StoreRows = StoreTables<OwnedTable>;

struct StoreSummary {
  std::int64_t skipped = 0;
  /// In the order of their first appearance.
  std::vector<std::string> label_names;
  /// Warnings for the log, each with the index of its file.
  std::vector<std::pair<std::size_t, std::string>> notes;
  /// The layout's columns as the first file with named columns spells them.
  std::vector<std::string> columns;
  /// What the files call the numbers in their label column, if they say.
  std::vector<std::string> class_names;
  std::string fingerprint;
};

/// Tokenized files, mapped into memory. The file holds the four tables, the summary as JSON, and a
/// footer.
class TokenStore {
 public:
  /// Null when the file is missing, corrupt or of another version.
  static std::shared_ptr<const TokenStore> open(const fs::path& path, const Heartbeat& heartbeat);
  /// For a file that has been checked.
  explicit TokenStore(const fs::path& path);

  [[nodiscard]] const StoreTables<MappedTable>& tables() const { return tables_; }
  [[nodiscard]] std::span<const StoreEntry> entries() const { return tables_.entries; }
  [[nodiscard]] const StoreSummary& summary() const { return summary_; }

 private:
  MappedFile file_;
  StoreTables<MappedTable> tables_;
  StoreSummary summary_;
};

/// Writes a store front to back, in constant memory.
class StoreWriter {
 public:
  /// The three tables after the tokens wait in the spill files until the last token is written.
  StoreWriter(const fs::path& path, const std::array<fs::path, 3>& spill_paths,
              Heartbeat heartbeat);

  void append(StoreRows rows);
  /// Completes and syncs the file. The summary's fingerprint is set here.
  void finish(StoreSummary summary);

 private:
  void add_to_fingerprint(const StoreRows& rows);
  void write(std::span<const std::byte> bytes);

  File file_;
  File entries_, spans_, example_ends_;
  Heartbeat heartbeat_;
  Hasher checksum_;
  Hasher token_hash_;
  Hasher entry_hash_;
  std::uint64_t token_count_ = 0, entry_count_ = 0, span_count_ = 0, example_count_ = 0;
};

}  // namespace lockstep::data

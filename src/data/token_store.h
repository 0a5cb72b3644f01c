#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "lockstep/base/files.h"
#include "lockstep/base/hash.h"
#include "lockstep/text/tokenizer.h"

namespace lockstep::data {

/// Changes with the layout below, and whenever the same files would be read differently.
inline constexpr std::uint64_t kStoreVersion = 2;

/// What the store keeps about one record.
struct StoreEntry {
  static constexpr std::int32_t kNumericLabel = -1;

  /// Where the record's tokens are.
  std::uint64_t offset = 0;
  std::int32_t length = 0;
  /// Text: the first predicted token. Pairs: the first token of the second type.
  std::int32_t boundary = 0;
  std::uint64_t group = 0;
  /// The label as the file has it: a number, or an index into StoreSummary::label_names.
  double label = 0;
  std::int32_t label_name = kNumericLabel;
  std::uint32_t file : 31 = 0;
  std::uint32_t cut : 1 = 0;
  std::int64_t line = 0;
};
static_assert(sizeof(StoreEntry) == 48);

struct StoreSummary {
  std::int64_t skipped = 0;
  /// In the order of their first appearance.
  std::vector<std::string> label_names;
  /// Remarks for the log, each with the index of its file.
  std::vector<std::pair<std::size_t, std::string>> notes;
  std::string fingerprint;
};

/// Tokenized files, mapped into memory. A stream of text has tokens but no entries.
/// The file holds the tokens, the entries, the summary as JSON, and a footer.
class TokenStore {
 public:
  /// Null when the file is missing, damaged or of another version.
  static std::shared_ptr<const TokenStore> open(const fs::path& path, const Heartbeat& heartbeat);

  [[nodiscard]] std::span<const TokenId> tokens() const { return tokens_; }
  [[nodiscard]] std::span<const StoreEntry> entries() const { return entries_; }
  [[nodiscard]] const StoreSummary& summary() const { return summary_; }

  /// For a file that has been checked.
  explicit TokenStore(const fs::path& path);

 private:
  MappedFile file_;
  std::span<const TokenId> tokens_;
  std::span<const StoreEntry> entries_;
  StoreSummary summary_;
};

/// Writes a store front to back, in constant memory.
class StoreWriter {
 public:
  /// The entries wait in `spill_path` until the last token is written.
  StoreWriter(const fs::path& path, const fs::path& spill_path, Heartbeat heartbeat);

  /// `entries` cover `tokens` in order, or are empty for a stream. Their offsets are set here.
  void append(std::span<const TokenId> tokens, std::span<StoreEntry> entries);
  /// Completes and syncs the file. The summary's fingerprint is set here.
  void finish(StoreSummary summary);

 private:
  void write(std::span<const std::byte> bytes);
  void copy_entries();

  File file_;
  File spill_;
  Heartbeat heartbeat_;
  Hasher checksum_;
  Hasher token_hash_;
  Hasher entry_hash_;
  std::uint64_t token_count_ = 0;
  std::uint64_t entry_count_ = 0;
};

}  // namespace lockstep::data

#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "store_spec.h"
#include "token_store.h"

namespace lockstep::data {

/// A record that deserves a warning.
struct NotedRecord {
  std::uint32_t file = 0;
  std::int64_t line = 0;
  /// Completes "N records".
  std::string note;
};

/// The tokens of a piece of text, or of some records.
struct TokenBatch {
  StoreRows rows;
  /// For each entry, its label when that is not a number.
  std::vector<std::string> label_names;
  std::int64_t skipped = 0;
  std::vector<NotedRecord> noted;
};

/// Encodes records of the spec's file number `file`. Safe to call from many threads.
TokenBatch encode_records(std::span<const Record> records, std::uint32_t file,
                          const StoreSpec& spec);

}  // namespace lockstep::data

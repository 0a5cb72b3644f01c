#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "lockstep/text/tokenizer.h"

namespace lockstep {

/// One sequence. Its tokens stay in the memory-mapped store.
struct Example {
  std::span<const TokenId> tokens;
  /// Text: the tokens from this index on are predicted. At least 1, and less than the length.
  std::int32_t first_target = 1;
  /// Pairs: see PairEncoding.
  std::int32_t second_type_start = 0;
  /// Pairs: the label mapped onto 0..1, or the class index.
  float label = 0;
  /// Pairs: equal for the pairs of one query.
  std::uint64_t group = 0;
  /// What this example adds to a step's divisor: its predicted tokens, or 1 for a pair.
  std::int32_t targets = 0;
};

struct DatasetTotals {
  std::int64_t tokens = 0;
  std::int64_t longest = 0;
  /// Examples that were cut at max_length.
  std::int64_t cut = 0;
};

/// Examples by index. Safe to read from many threads.
class Dataset {
 public:
  virtual ~Dataset() = default;

  [[nodiscard]] virtual std::int64_t size() const = 0;
  [[nodiscard]] virtual Example at(std::int64_t index) const = 0;
  [[nodiscard]] virtual DatasetTotals totals() const = 0;
};

}  // namespace lockstep

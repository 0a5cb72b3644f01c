#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "lockstep/text/detail/token_span.h"
#include "lockstep/text/tokenizer.h"

namespace lockstep {

/// What the model reads in one piece. Its tokens stay in the memory-mapped store.
struct Sequence {
  std::span<const TokenId> tokens;
  /// The tokens to predict: ascending, disjoint, and never token 0. A classifier ignores them.
  std::vector<TokenSpan> targets;
  /// Pairs: see PairEncoding.
  std::int32_t second_type_start = 0;
  /// The score mapped onto 0..1, or the class index.
  float label = 0;
  /// Holds the tokens instead, where they were put together from parts.
  std::shared_ptr<const std::vector<TokenId>> storage;
};

/// A list of sequences that stay together, on one rank and in one micro-batch. Read them with
/// `sequences_of`. The first four members describe the first sequence, and usually there is no
/// other.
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
  /// What this example adds to the divisor of a step's loss: its target tokens, or 1 for a pair.
  std::int32_t targets = 0;
  /// The whole list, where the members above cannot express it. Otherwise empty.
  std::vector<Sequence> sequences;
  /// Lists: the labels are a teacher's scores, and only the first document is relevant.
  bool from_teacher = false;
};

std::vector<Sequence> sequences_of(const Example& example);
/// Over all its sequences.
std::int64_t token_count(const Example& example);

struct DatasetTotals {
  std::int64_t tokens = 0;
  /// The most tokens in one example.
  std::int64_t longest = 0;
  /// Examples that were truncated at max_length.
  std::int64_t cut = 0;
  /// Of all examples, the most in one, and the most tokens in one. 0 where they were not counted.
  std::int64_t sequences = 0, most_sequences = 0, longest_sequence = 0;
};

/// Adds it to all but `cut`.
void count_example(DatasetTotals& totals, const Example& example);

/// Consecutive examples of a dataset that come from one source.
struct MixedSource {
  std::int64_t size = 0;
  /// How many an epoch takes, which may be more than there are.
  std::int64_t per_epoch = 0;
};

/// Examples by index. Safe to read from many threads.
class Dataset {
 public:
  virtual ~Dataset() = default;
  [[nodiscard]] virtual std::int64_t size() const = 0;
  [[nodiscard]] virtual Example at(std::int64_t index) const = 0;
  [[nodiscard]] virtual DatasetTotals totals() const = 0;
  /// The examples of a training step, in which one may draw on the others, as `key` decides.
  [[nodiscard]] virtual std::vector<Example> together(std::span<const std::int64_t> indices,
                                                      std::uint64_t key) const;
  /// Empty if an epoch takes each example once. Otherwise both members add up to `size()`.
  [[nodiscard]] virtual std::vector<MixedSource> mixture() const { return {}; }
};

}  // namespace lockstep

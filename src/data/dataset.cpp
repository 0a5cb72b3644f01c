#include "lockstep/data/dataset.h"

#include <algorithm>

namespace lockstep {

std::vector<Sequence> sequences_of(const Example& example) {
  if (!example.sequences.empty()) return example.sequences;
  const TokenSpan to_the_end{example.first_target,
                             static_cast<std::int32_t>(example.tokens.size())};
  return {{example.tokens, {to_the_end}, example.second_type_start, example.label}};
}

std::int64_t token_count(const Example& example) {
  if (example.sequences.empty()) return std::ssize(example.tokens);
  std::int64_t count = 0;
  for (const Sequence& sequence : example.sequences) count += std::ssize(sequence.tokens);
  return count;
}

std::vector<Example> Dataset::together(std::span<const std::int64_t> indices,
                                       std::uint64_t /*key*/) const {
  std::vector<Example> examples(indices.size());
  std::ranges::transform(indices, examples.begin(), [this](std::int64_t i) { return at(i); });
  return examples;
}

void count_example(DatasetTotals& totals, const Example& example) {
  const std::int64_t tokens = token_count(example);
  const std::int64_t sequences = std::max<std::int64_t>(1, std::ssize(example.sequences));
  totals.tokens += tokens;
  totals.longest = std::max(totals.longest, tokens);
  totals.sequences += sequences;
  totals.most_sequences = std::max(totals.most_sequences, sequences);
  totals.longest_sequence = std::max(totals.longest_sequence, std::ssize(example.tokens));
  for (const Sequence& sequence : example.sequences)
    totals.longest_sequence = std::max(totals.longest_sequence, std::ssize(sequence.tokens));
}

}  // namespace lockstep

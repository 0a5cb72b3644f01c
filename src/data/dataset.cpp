#include "lockstep/data/dataset.h"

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

}  // namespace lockstep

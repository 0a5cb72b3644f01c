#include "lockstep/tasks/detail/collate.h"

#include "lockstep/base/hash.h"
#include "lockstep/ops/transfer.h"

namespace lockstep {
namespace {

/// `input_of(sequence, targets)` gives what the model reads, and appends the sequence's targets.
template <class Target, class InputOf>
Batch collate(std::span<const KeyedExample> examples, const Model& model, const InputOf& input_of) {
  std::vector<SequenceInput> inputs;
  std::vector<Target> targets;
  std::vector<std::int32_t> example_offsets = {0};
  for (const auto& [example, key] : examples) {
    const std::vector<Sequence> sequences = sequences_of(example);
    for (std::size_t i = 0; i < sequences.size(); ++i) {
      // mix(key, i) is taken: it is the dropout key of the first sequence's token i.
      inputs.emplace_back(input_of(sequences[i], targets)).dropout_key =
          i == 0 ? key : mix(~key, i);
    }
    example_offsets.push_back(static_cast<std::int32_t>(inputs.size()));
  }
  Batch batch = pack(inputs, model.architecture, model.device());
  batch.targets = upload(targets, model.device());
  batch.example_offsets = std::move(example_offsets);
  return batch;
}

SequenceInput next_token_input(const Sequence& sequence, std::vector<std::int64_t>& targets) {
  // The last token predicts nothing, so it is a target only.
  SequenceInput input{
      .tokens = sequence.tokens.first(sequence.tokens.size() - 1), .outputs = 0, .unread = 1};
  for (const TokenSpan span : sequence.targets) {
    input.output_spans.push_back({span.begin - 1, span.end - 1});
    const auto tokens = sequence.tokens.subspan(span.begin, span.size());
    targets.insert(targets.end(), tokens.begin(), tokens.end());
  }
  return input;
}

/// The token whose row the classifier reads, or that stands for the mean.
std::int32_t pooled_token(std::span<const std::int32_t> tokens, const Architecture& model) {
  if (model.pooling != Pooling::kLastToken) return 0;
  auto last = static_cast<std::int32_t>(tokens.size()) - 1;
  while (last > 0 && tokens[last] == model.skipped_by_pooling) --last;
  return last;
}

}  // namespace

Batch collate_next_tokens(std::span<const KeyedExample> examples, const Model& model) {
  return collate<std::int64_t>(examples, model, next_token_input);
}

Batch collate_labels(std::span<const KeyedExample> examples, const Model& model) {
  // A decoder's tokenizer may give an empty text no token at all.
  const auto padding =
      static_cast<std::int32_t>(std::max<std::int64_t>(0, model.architecture.skipped_by_pooling));
  return collate<float>(examples, model, [&](const Sequence& sequence, std::vector<float>& labels) {
    labels.push_back(sequence.label);
    if (sequence.tokens.empty()) return SequenceInput{.tokens = {&padding, 1}};
    return SequenceInput{.tokens = sequence.tokens,
                         .first_output = pooled_token(sequence.tokens, model.architecture),
                         .second_type_start = sequence.second_type_start};
  });
}

}  // namespace lockstep

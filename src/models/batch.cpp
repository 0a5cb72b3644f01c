#include "lockstep/models/batch.h"

#include "lockstep/base/hash.h"
#include "lockstep/ops/transfer.h"

namespace lockstep {
namespace {

struct HostRows {
  std::vector<std::int32_t> offsets = {0};
  std::vector<std::int32_t> keys;

  void end_sequence() { offsets.push_back(static_cast<std::int32_t>(keys.size())); }
  [[nodiscard]] Rows to(at::Device device) const {
    return {Sequences(offsets, device), upload(keys, device)};
  }
};

/// transformers chooses LongRoPE's frequencies by a batch's longest sequence. Here each sequence
/// chooses for itself, so that its result does not depend on its neighbours.
at::Tensor row_frequencies(std::span<const SequenceInput> inputs, const RopeTable& table,
                           at::Device device) {
  const RopeScaling& scaling = table.scaling;
  if (scaling.long_frequencies.empty()) return upload(table.frequencies, device);
  std::vector<std::int64_t> is_long;
  for (const SequenceInput& input : inputs) {
    const std::int64_t length = input.cached + std::ssize(input.tokens) + input.unread;
    is_long.insert(is_long.end(), input.tokens.size(), length > scaling.short_length ? 1 : 0);
  }
  std::vector<float> both = table.frequencies;
  both.insert(both.end(), scaling.long_frequencies.begin(), scaling.long_frequencies.end());
  return upload(both, device).view({2, -1}).index_select(0, upload(is_long, device));
}

RotaryAngles rope_angles(std::span<const SequenceInput> inputs, const at::Tensor& positions,
                         const RopeTable& table) {
  const at::Tensor angles =
      positions.to(at::kFloat).unsqueeze(1).mul(row_frequencies(inputs, table, positions.device()));
  const float factor = table.scaling.attention_factor;
  if (factor == 1) return {angles.cos(), angles.sin()};
  return {angles.cos().mul_(factor), angles.sin().mul_(factor)};
}

}  // namespace

Batch pack(std::span<const SequenceInput> inputs, const Architecture& model, at::Device device) {
  HostRows rows;
  HostRows outputs;
  std::vector<std::int64_t> tokens;
  std::vector<std::int64_t> positions;
  std::vector<std::int64_t> types;
  std::vector<std::int64_t> output_index;
  for (const SequenceInput& input : inputs) {
    std::int64_t position = model.first_position() + input.cached;
    const TokenSpan only{input.first_output, input.first_output + input.outputs};
    std::span spans = input.output_spans.empty() ? std::span(&only, 1) : input.output_spans;
    for (std::int32_t i = 0; i < std::ssize(input.tokens); ++i) {
      const auto key = static_cast<std::int32_t>(mix(input.dropout_key, i));
      while (!spans.empty() && spans.front().end <= i) spans = spans.subspan(1);
      if (!spans.empty() && spans.front().begin <= i) {
        output_index.push_back(std::ssize(tokens));
        outputs.keys.push_back(key);
      }
      const bool is_padding =
          model.positions_follow_padding && input.tokens[i] == model.padding_token;
      rows.keys.push_back(key);
      tokens.push_back(input.tokens[i]);
      positions.push_back(is_padding ? model.padding_token : position++);
      types.push_back(model.token_types > 1 && i >= input.second_type_start ? 1 : 0);
    }
    rows.end_sequence();
    outputs.end_sequence();
  }
  Batch batch{rows.to(device),       upload(tokens, device), upload(positions, device),
              upload(types, device), outputs.to(device),     upload(output_index, device)};
  if (!model.rotary_frequencies.empty())
    batch.angles =
        rope_angles(inputs, batch.positions, {model.rotary_frequencies, model.rope_scaling});
  for (const RopeTable& table : model.more_rope_tables)
    batch.more_angles.push_back(rope_angles(inputs, batch.positions, table));
  return batch;
}

}  // namespace lockstep

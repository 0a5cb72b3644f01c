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

RotaryAngles rope_angles(const at::Tensor& positions, const std::vector<float>& frequencies) {
  const at::Tensor angles =
      positions.to(at::kFloat).unsqueeze(1).mul(upload(frequencies, positions.device()));
  return {angles.cos(), angles.sin()};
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
    batch.angles = rope_angles(batch.positions, model.rotary_frequencies);
  for (const std::vector<float>& frequencies : model.more_rotary_frequencies)
    batch.more_angles.push_back(rope_angles(batch.positions, frequencies));
  return batch;
}

}  // namespace lockstep

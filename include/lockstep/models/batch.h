#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <span>
#include <vector>

#include "lockstep/models/architecture.h"
#include "lockstep/ops/attention.h"
#include "lockstep/ops/rotary.h"
#include "lockstep/text/detail/token_span.h"

namespace lockstep {

struct SequenceInput {
  std::span<const std::int32_t> tokens;
  /// The model's output covers these tokens only.
  std::int32_t first_output = 0, outputs = 1;
  /// Tokens from here on have type id 1.
  std::int32_t second_type_start = INT32_MAX;
  /// A hash of (seed, epoch, example).
  std::uint64_t dropout_key = 0;
  /// Tokens that came before these, in a KV cache.
  std::int32_t cached = 0;
  /// Ascending and disjoint. Unless empty, they replace `first_output` and `outputs`.
  std::vector<TokenSpan> output_spans;
  /// Tokens after these that are targets only. LongRoPE counts them in the sequence's length.
  std::int32_t unread = 0;
};

/// Packed rows: where the sequences lie, and each row's dropout key.
struct Rows {
  Sequences sequences;
  at::Tensor keys;
};

/// Sequences packed end to end, with no padding, on the device.
struct Batch {
  Rows rows;
  /// int64 [rows]
  at::Tensor tokens, positions, types;
  /// The rows that reach the head, and their indices among all rows.
  Rows outputs;
  at::Tensor output_index;
  /// Set by the task: what each output should be.
  at::Tensor targets;
  /// For RoPE table 0, and for the tables after it.
  RotaryAngles angles;
  std::vector<RotaryAngles> more_angles;
  /// Set by the task: example i is the sequences from example_offsets[i] to example_offsets[i + 1].
  std::vector<std::int32_t> example_offsets;
  /// Set by the task: whatever else its loss needs.
  std::vector<at::Tensor> task_inputs;

  [[nodiscard]] const RotaryAngles& angles_of(std::size_t table) const {
    return table == 0 ? angles : more_angles.at(table - 1);
  }
};

Batch pack(std::span<const SequenceInput> inputs, const Architecture& model, at::Device device);

}  // namespace lockstep

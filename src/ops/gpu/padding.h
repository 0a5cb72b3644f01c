#pragma once

#include <vector>

#include "lockstep/ops/attention.h"

// Converts between packed rows and a padded batch, in one launch for up to five tensors.

namespace lockstep::gpu {

/// The memory-efficient attention kernel needs the rows of its bias aligned to this many values.
inline constexpr std::int64_t kBiasAlignment = 16;

struct SequenceRows {
  /// Packed, [rows, heads, head size], or padded.
  at::Tensor tensor;
  const Sequences* sequences;
};

struct PaddedBatch {
  /// [sequences, longest, heads, head size], with zeros after each sequence.
  std::vector<at::Tensor> tensors;
  /// The first tensor's attention mask [sequences, longest]: 0 for real rows and -inf for padding,
  /// aligned as the attention kernel requires. Undefined unless requested and there is padding.
  at::Tensor bias;
};

/// Where no sequence needs padding, the results are views.
PaddedBatch pad(const std::vector<SequenceRows>& inputs, bool with_bias);
/// The inverse of `pad`.
std::vector<at::Tensor> unpad(const std::vector<SequenceRows>& padded);

}  // namespace lockstep::gpu

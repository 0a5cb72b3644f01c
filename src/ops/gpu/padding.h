#pragma once

#include <vector>

#include "lockstep/ops/attention.h"

// Between packed rows and a padded batch, in one launch for up to five tensors.

namespace lockstep::gpu {

struct SequenceRows {
  /// Packed, [rows, heads, head size], or padded.
  at::Tensor tensor;
  const Sequences* sequences;
};

struct PaddedBatch {
  /// [sequences, longest, heads, head size], with zeros after each sequence.
  std::vector<at::Tensor> tensors;
  /// [sequences, longest] for the first tensor: 0 for its rows and -inf for its padding. Its rows
  /// are aligned as an attention bias has to be. Undefined unless it is asked for and needed.
  at::Tensor bias;
};

/// Where no sequence needs padding, the results are views.
PaddedBatch pad(const std::vector<SequenceRows>& inputs, bool with_bias);
/// The reverse.
std::vector<at::Tensor> unpad(const std::vector<SequenceRows>& padded);

}  // namespace lockstep::gpu

#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <functional>
#include <vector>

#include "lockstep/models/batch.h"
#include "lockstep/ops/ops.h"

namespace lockstep {

/// The KV cache, for generation.
struct KeyValueCache {
  /// [layers, 2, capacity, key heads, head size]
  at::Tensor entries;
  /// For each of the batch's sequences, its cached tokens and its new ones.
  Sequences seen;
  /// Where the batch's rows go, and where those of `seen` are. One sequence that starts at the
  /// first slot needs neither.
  at::Tensor new_slots, seen_slots;
};

/// The state of one batch's forward and backward pass.
///
/// Each layer has a hand-written backward pass instead of an autograd graph. It writes gradients
/// straight into the flat buffer, and always in one order, which is what lets reduction overlap it.
struct Pass {
  const Ops* ops = nullptr;
  const Batch* batch = nullptr;
  /// Turns dropout on, and keeps what the backward pass needs.
  bool training = false;
  /// Gradient checkpointing: keeps only each block's input, and recomputes the block in backward.
  bool recompute = false;
  std::uint64_t fused_dropout_seed = 0;
  const KeyValueCache* cache = nullptr;
  /// Called once no gradient at or after this offset will be written again in this pass.
  std::function<void(std::int64_t offset)> gradients_final_from;
  /// Called when the work switches between forward and backward, so that each can be timed.
  std::function<void(bool backward)> turned = [](bool /*backward*/) {};

  /// The tensors saved for backward, as a stack. Backward pops them, which frees them as it goes.
  std::vector<at::Tensor> kept;
  bool keeping = true;

  void keep(const at::Tensor& tensor) {
    if (training && keeping) kept.push_back(tensor);
  }
  at::Tensor take() {
    at::Tensor tensor = std::move(kept.back());
    kept.pop_back();
    return tensor;
  }

  /// A layer's input has either all rows or the output rows. If the counts are equal, so are the
  /// rows.
  [[nodiscard]] const Rows& rows_of(const at::Tensor& x) const {
    return x.size(0) == batch->tokens.size(0) ? batch->rows : batch->outputs;
  }
};

}  // namespace lockstep

#pragma once

#include <ATen/core/Tensor.h>

#include "lockstep/job/job.h"

namespace lockstep {

struct PairLosses {
  /// [pairs]
  at::Tensor each;
  /// [pairs, labels]: of their sum, with respect to the logits.
  at::Tensor gradient;
};

struct PairLossSpec {
  /// From logits [pairs, labels] and labels [pairs], both fp32. Null for a ranking loss.
  PairLosses (*compute)(const at::Tensor& logits, const at::Tensor& labels) = nullptr;
  /// Whether it needs a logit per class, as opposed to one score.
  bool needs_classes = false;
  /// What the saved config tells sentence-transformers and transformers.
  bool scores_with_sigmoid = false, is_regression = false;
};

const PairLossSpec& spec_of(PairLoss loss);

/// The losses of `spec_of(loss)`, but with `pos_weight` on the positive term of bce.
PairLosses pair_losses(PairLoss loss, std::optional<double> pos_weight, const at::Tensor& logits,
                       const at::Tensor& labels);

}  // namespace lockstep

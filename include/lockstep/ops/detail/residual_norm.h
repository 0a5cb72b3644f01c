#pragma once

#include "lockstep/ops/detail/gradient_slot.h"
#include "lockstep/ops/dropout.h"
#include "lockstep/ops/norm.h"

// sum = residual + dropout(branch), and y = norm(sum) in the precision of the next matrix product.
// All tensors are contiguous. "Narrow" ones have that precision, and "wide" ones are fp32.

namespace lockstep {

struct Ops;

struct ResidualNormProblem {
  /// Its x is the residual stream.
  NormProblem norm;
  /// Narrow. Without it, `sum` is the residual stream itself.
  at::Tensor branch;
  DropoutMask mask;
  at::ScalarType dtype = at::kFloat;
  /// Asks for y in fp32 too, as a post-norm block's residual stream.
  bool wide_y = false;
};

struct ResidualNormResult {
  at::Tensor sum, y, wide_y;
  NormStatistics statistics;
};

/// The gradient by `sum`, which is that by the residual stream too, and the one by the branch.
struct ResidualGradient {
  /// fp32; or, to save traffic, bf16: what is left of the gradient after `branch`, its rounding.
  at::Tensor residual;
  /// Narrow, and may be the same tensor as `residual`.
  at::Tensor branch;

  [[nodiscard]] bool is_split() const {
    return residual.defined() && residual.scalar_type() != at::kFloat;
  }
  [[nodiscard]] at::Tensor wide() const {
    return is_split() ? residual.to(at::kFloat).add_(branch) : residual;
  }
};

struct ResidualNormBackward {
  /// Its x is `sum`.
  NormProblem norm;
  NormStatistics statistics;
  /// The gradient by y is the sum of those of these two that are defined.
  at::Tensor dy, wide_dy;
  /// In a pre-norm model, `sum` goes on down the residual stream. This came back from there.
  ResidualGradient later;
  at::ScalarType dtype = at::kFloat;
  bool has_branch = false;
  /// Whether the result may be split, as it can be where it becomes the next call's `later`.
  bool may_split = false;
  DropoutMask mask;
  GradientSlot weight, bias, branch_bias;

  [[nodiscard]] at::Tensor whole_dy() const {
    if (!dy.defined()) return wide_dy;
    return wide_dy.defined() ? wide_dy.add(dy) : dy.to(at::kFloat);
  }
};

struct ResidualNormOp {
  ResidualNormResult (*forward)(const Ops& ops, const ResidualNormProblem& problem);
  ResidualGradient (*backward)(const Ops& ops, const ResidualNormBackward& problem);
};

namespace composed {
ResidualNormOp residual_norm();
}
namespace cpu {
ResidualNormOp residual_norm();
}
namespace gpu {
ResidualNormOp residual_norm();
}

}  // namespace lockstep

#pragma once

#include "lockstep/ops/detail/gradient_slot.h"
#include "lockstep/ops/dropout.h"
#include "lockstep/ops/norm.h"

// sum = residual + dropout(branch), and y = norm(sum) in `dtype`, the compute dtype of the next
// matmul. All tensors are contiguous.

namespace lockstep {

struct Ops;

struct ResidualNormProblem {
  /// Its x is the residual stream.
  NormProblem norm;
  /// The output of attention or the MLP, in `dtype`. If undefined, `sum` is the residual stream.
  at::Tensor branch;
  DropoutMask mask;
  at::ScalarType dtype = at::kFloat;
  /// Also return y in fp32, which a post-norm block uses as its residual stream.
  bool y_fp32 = false;
};

struct ResidualNormResult {
  at::Tensor sum, y, y_fp32;
  NormStatistics statistics;
};

/// The gradients w.r.t. the residual stream (equal to that w.r.t. `sum`) and w.r.t. the branch.
struct ResidualGradient {
  /// fp32, unless the gradient is split into two bf16 terms to save memory traffic. Then `branch`
  /// is the rounded gradient and this is the rounding error.
  at::Tensor residual;
  /// In the compute dtype. May alias `residual`.
  at::Tensor branch;

  [[nodiscard]] bool is_split() const {
    return residual.defined() && residual.scalar_type() != at::kFloat;
  }
  [[nodiscard]] at::Tensor fp32() const {
    return is_split() ? residual.to(at::kFloat).add_(branch) : residual;
  }
};

struct ResidualNormBackward {
  /// Its x is `sum`.
  NormProblem norm;
  NormStatistics statistics;
  /// The gradient w.r.t. y is the sum of these two. Either may be undefined.
  at::Tensor dy, dy_fp32;
  /// In a pre-norm model, the gradient that reaches `sum` through the skip connection.
  ResidualGradient later;
  at::ScalarType dtype = at::kFloat;
  bool has_branch = false;
  /// Allows a split result, which suits a caller that passes it on as the next call's `later`.
  bool may_split = false;
  DropoutMask mask;
  GradientSlot weight, bias, branch_bias;

  [[nodiscard]] at::Tensor whole_dy() const {
    if (!dy.defined()) return dy_fp32;
    return dy_fp32.defined() ? dy_fp32.add(dy) : dy.to(at::kFloat);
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

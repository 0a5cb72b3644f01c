#pragma once

#include <ATen/core/Tensor.h>

namespace lockstep {

/// Normalizes each row of a contiguous fp32 matrix.
struct NormProblem {
  at::Tensor x, weight;
  /// Without it this is RMSNorm, which subtracts no mean either, unless `centred` is set.
  at::Tensor bias;
  double epsilon = 0;
  bool centred = false;

  [[nodiscard]] bool is_layer_norm() const { return centred || bias.defined(); }
};

/// [rows, 1]. RMSNorm has no mean.
struct NormStatistics {
  at::Tensor mean, inverse_std;
};

struct NormResult {
  at::Tensor y;
  NormStatistics statistics;
};

struct NormGradients {
  at::Tensor x, weight, bias;
};

struct NormOp {
  NormResult (*forward)(const NormProblem& problem);
  /// `addend`, if defined, is added to the gradient with respect to x.
  NormGradients (*backward)(const NormProblem& problem, const NormStatistics& statistics,
                            const at::Tensor& dy, const at::Tensor& addend);
};

namespace reference {
NormOp norm();
}
namespace cpu {
NormOp norm();
}
namespace gpu {
NormOp norm();
}

}  // namespace lockstep

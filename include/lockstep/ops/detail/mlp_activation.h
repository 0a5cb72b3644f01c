#pragma once

#include "lockstep/ops/activation.h"
#include "lockstep/ops/detail/gradient_slot.h"

// y = activation(x + x_bias), times (factor + factor_bias) in a gated MLP: SwiGLU or GeGLU.

namespace lockstep {

struct Ops;

struct MlpActivation {
  Activation kind = Activation::kGelu;
  /// [rows, columns] with contiguous rows, e.g. slices of a matmul's output. `factor` is optional.
  at::Tensor x, factor;
  /// fp32, and optional.
  at::Tensor x_bias, factor_bias;
};

/// Outputs of the backward pass. Each gradient may alias the corresponding input.
struct MlpActivationGradients {
  at::Tensor x, factor;
  GradientSlot x_bias, factor_bias;
};

struct MlpActivationOp {
  at::Tensor (*forward)(const Ops& ops, const MlpActivation& problem);
  /// May overwrite `dy`. With `restore_y` it recomputes y into `dy`, so y need not be saved for the
  /// down projection's weight gradient.
  void (*backward)(const Ops& ops, const MlpActivation& problem, const at::Tensor& dy,
                   const MlpActivationGradients& gradients, bool restore_y);
};

namespace composed {
MlpActivationOp mlp_activation();
}
namespace cpu {
MlpActivationOp mlp_activation();
}
namespace gpu {
MlpActivationOp mlp_activation();
}

}  // namespace lockstep

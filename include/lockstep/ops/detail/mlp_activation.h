#pragma once

#include "lockstep/ops/activation.h"
#include "lockstep/ops/detail/gradient_slot.h"

// y = activation(x + x_bias), times (factor + factor_bias) in a gated MLP: SwiGLU or GeGLU.

namespace lockstep {

struct Ops;

struct MlpActivation {
  Activation kind = Activation::kGelu;
  /// [rows, columns] with dense rows, as parts of one product's output are. `factor` is optional.
  at::Tensor x, factor;
  /// fp32, and optional.
  at::Tensor x_bias, factor_bias;
};

/// Where the backward pass writes. Each tensor may be the input that it is the gradient by.
struct MlpActivationGradients {
  at::Tensor x, factor;
  GradientSlot x_bias, factor_bias;
};

struct MlpActivationOp {
  at::Tensor (*forward)(const Ops& ops, const MlpActivation& problem);
  /// It may overwrite `dy`. With `restore_y` it leaves y there, which saves keeping y for the next
  /// product's weight gradient.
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

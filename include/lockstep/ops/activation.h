#pragma once

#include <ATen/core/Tensor.h>

namespace lockstep {

enum class Activation { kGelu, kGeluTanh, kRelu, kSilu, kTanh };

struct GatedGradients {
  at::Tensor x, factor;
};

struct ActivationOp {
  at::Tensor (*forward)(Activation kind, const at::Tensor& x);
  /// May overwrite `dy` with the result.
  at::Tensor (*backward)(Activation kind, const at::Tensor& x, const at::Tensor& dy);
  /// activation(x) times `factor`; with SiLU, that is SwiGLU.
  at::Tensor (*gated_forward)(Activation kind, const at::Tensor& x, const at::Tensor& factor);
  /// May overwrite `dy`.
  GatedGradients (*gated_backward)(Activation kind, const at::Tensor& x, const at::Tensor& factor,
                                   const at::Tensor& dy);
};

namespace reference {
ActivationOp activation();
}
namespace cpu {
ActivationOp activation();
}

}  // namespace lockstep

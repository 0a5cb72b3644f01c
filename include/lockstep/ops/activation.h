#pragma once

#include <ATen/core/Tensor.h>

namespace lockstep {

enum class Activation { kGelu, kGeluTanh, kRelu, kSilu, kTanh };

struct ActivationOp {
  at::Tensor (*forward)(Activation kind, const at::Tensor& x);
  /// May overwrite `dy` with the result.
  at::Tensor (*backward)(Activation kind, const at::Tensor& x, const at::Tensor& dy);
};

namespace reference {
ActivationOp activation();
}
namespace cpu {
ActivationOp activation();
}

}  // namespace lockstep

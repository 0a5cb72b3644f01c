#pragma once

#include <functional>
#include <vector>

#include "lockstep/ops/adamw.h"

// Multi-tensor ops, like PyTorch's foreach ops. Each is called once with its tensors and returns a
// function to call every step, which takes a fixed number of kernel launches on a GPU.

namespace lockstep {

struct Ops;

/// The squared L2 norm of one or more flat fp32 tensors, as a scalar on their device.
using SquaredNormOp = std::function<at::Tensor()>(const Ops& ops,
                                                  const std::vector<at::Tensor>& tensors);

/// A flat range of one parameter.
struct AdamPiece {
  /// Without scales, the moments are fp32.
  QuantizedAdamTensors tensors;
  /// Optional: the half-precision copy of the weights, which receives the new values.
  at::Tensor operands;
  bool decays = false;

  [[nodiscard]] bool quantized() const { return tensors.first_scales.defined(); }
};

/// 8-bit moments need a rounding key for each piece.
using AdamUpdate =
    std::function<void(const AdamStep& step, const std::vector<std::uint32_t>& rounding_keys)>;
using MultiAdamWOp = AdamUpdate(const Ops& ops, const std::vector<AdamPiece>& pieces);

/// A whole contiguous matrix or vector.
struct AdafactorTensor {
  at::Tensor values, gradients, operands;
  /// Moving averages of the squared gradient. A matrix has them per row and per column; a vector
  /// has only `column_averages`, one per element.
  at::Tensor row_averages, column_averages;
  bool decays = false;
};

/// Adafactor as Trainer configures it: no `relative_step`, no `scale_parameter` and no momentum.
/// The tensors mean the same as in AdamStep.
struct AdafactorStep {
  static constexpr double kEpsilon = 1e-30;
  static constexpr double kDecayPower = -0.8;

  double learning_rate = 0, weight_decay = 0;
  at::Tensor count, divisor, skip;
};

/// May overwrite the gradients.
using AdafactorUpdate = std::function<void(const AdafactorStep& step)>;
using AdafactorOp = AdafactorUpdate(const Ops& ops, const std::vector<AdafactorTensor>& tensors);

namespace composed {
SquaredNormOp squared_norm;
MultiAdamWOp multi_adamw;
AdafactorOp adafactor;
}  // namespace composed
namespace gpu {
SquaredNormOp squared_norm;
MultiAdamWOp multi_adamw;
AdafactorOp adafactor;
}  // namespace gpu

}  // namespace lockstep

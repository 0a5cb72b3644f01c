#pragma once

#include <functional>
#include <vector>

#include "lockstep/ops/adamw.h"

// Ops on all of a model's tensors at once. Each is prepared for its tensors one time, and the
// function that this returns then runs every step, in a fixed number of launches on a GPU.

namespace lockstep {

struct Ops;

/// Of flat fp32 tensors, at least one. The result is a scalar on their device.
using SquaredNormOp = std::function<at::Tensor()>(const Ops& ops,
                                                  const std::vector<at::Tensor>& tensors);

/// A flat run of one parameter.
struct AdamPiece {
  /// Without scales, the moments are fp32.
  QuantizedAdamTensors tensors;
  /// Where defined, it gets the new values in half precision.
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
  /// Running means of the squared gradient: a matrix's by row and by column, or a vector's own.
  at::Tensor row_averages, column_averages;
  bool decays = false;
};

/// Adafactor as Trainer configures it: a given learning rate, no momentum, no scaling by the
/// parameter. The tensors are those of AdamStep.
struct AdafactorStep {
  static constexpr double kEpsilon = 1e-30;
  static constexpr double kDecayPower = -0.8;

  double learning_rate = 0, weight_decay = 0;
  at::Tensor count, divisor, skip;
};

/// It may overwrite the gradients.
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

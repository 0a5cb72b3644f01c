#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <vector>

#include "lockstep/ops/arithmetic.h"

namespace lockstep {

/// The tensors are fp32 scalars on the device, so that a step needs no host synchronization.
struct AdamStep {
  arithmetic::AdamRates rates{};
  /// The number of updates so far, including this one, for bias correction.
  at::Tensor count;
  /// Gradients are divided by this: the loss scale divided by the clipping coefficient.
  at::Tensor divisor;
  /// 1 skips the step, leaving the weights and the moments unchanged.
  at::Tensor skip;
};

/// Parallel lists of flat fp32 tensors: weights, gradients and Adam's two moments (`exp_avg` and
/// `exp_avg_sq`). The gradients may be overwritten.
struct AdamTensors {
  std::vector<at::Tensor> values, gradients, first, second;
};

using AdamWOp = void(const AdamTensors& tensors, const AdamStep& step);

/// A flat range of a parameter, made of whole quantization blocks.
struct QuantizedAdamTensors {
  at::Tensor values, gradients;
  /// Adam's two moments as uint8 codes, one per element.
  at::Tensor first, second;
  /// fp32, one per block.
  at::Tensor first_scales, second_scales;
};

/// Stochastic rounding of element i uses the random bits keyed_bits(rounding_key, i).
using AdamW8bitOp = void(const QuantizedAdamTensors& tensors, const AdamStep& step,
                         std::uint32_t rounding_key);

namespace reference {
AdamWOp adamw;
AdamW8bitOp adamw_8bit;
}  // namespace reference
namespace cpu {
AdamWOp adamw;
AdamW8bitOp adamw_8bit;
}  // namespace cpu
namespace gpu {
AdamWOp adamw;
}
namespace cuda {
AdamW8bitOp adamw_8bit;
}

}  // namespace lockstep

#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <vector>

#include "lockstep/ops/arithmetic.h"

namespace lockstep {

/// The tensors are fp32 scalars on the device, so that the host need not know them.
struct AdamStep {
  arithmetic::AdamRates rates{};
  /// The updates so far, this one included.
  at::Tensor count;
  /// Gradients are divided by it: the loss scale over the clipping factor.
  at::Tensor divisor;
  /// 1 leaves the values and the moments as they are.
  at::Tensor skip;
};

/// Lists of flat fp32 tensors that match in size. The gradients may be overwritten.
struct AdamTensors {
  std::vector<at::Tensor> values, gradients, first, second;
};

using AdamWOp = void(const AdamTensors& tensors, const AdamStep& step);

/// A flat run of whole quantization blocks.
struct QuantizedAdamTensors {
  at::Tensor values, gradients;
  /// uint8, one per element.
  at::Tensor first, second;
  /// fp32, one per block.
  at::Tensor first_scales, second_scales;
};

/// Element i is rounded by keyed_bits(rounding_key, i).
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

#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>

namespace lockstep {

/// Stored in checkpoints; changes whenever the masks for a seed would.
inline constexpr int kDropoutHashVersion = 1;

/// A mask is a function of these and the column, so it is never stored, and does not depend on
/// which rank or micro-batch a row is in.
struct DropoutMask {
  /// int32 [rows]: a hash of (seed, epoch, example, position).
  at::Tensor row_keys;
  /// Tells apart the places in a model that drop.
  std::uint32_t site = 0;
  double rate = 0;
};

/// dropout(x) + residual, as `dtype`, for x [rows, columns]. `residual` is fp32 or undefined.
/// Without a residual it is its own backward pass.
using DropoutOp = at::Tensor(const at::Tensor& x, const DropoutMask& mask,
                             const at::Tensor& residual, at::ScalarType dtype);

namespace reference {
DropoutOp dropout;
}
namespace cpu {
DropoutOp dropout;
}
namespace cuda {
DropoutOp dropout;
}

}  // namespace lockstep

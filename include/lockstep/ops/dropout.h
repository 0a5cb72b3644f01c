#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>

namespace lockstep {

/// Stored in checkpoints. Increment it whenever the same seed would give different masks.
inline constexpr int kDropoutHashVersion = 1;

/// The mask is a hash of these fields and the column, so it is never stored, and does not depend on
/// which rank or micro-batch a row is in.
struct DropoutMask {
  /// int32 [rows]: a hash of (seed, epoch, example, position).
  at::Tensor row_keys;
  /// Identifies the dropout layer within the model.
  std::uint32_t site = 0;
  double rate = 0;
};

/// dropout(x) + residual, as `dtype`, for x [rows, columns]. `residual` is fp32 or undefined. For
/// the backward pass, call it on the gradient with the same mask and no residual.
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

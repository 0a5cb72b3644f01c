#pragma once

#include "lockstep/models/pass.h"
#include "lockstep/ops/detail/gradient_slot.h"

namespace lockstep {

/// Writes or accumulates a^T @ b into a matrix's gradient. Does nothing for a frozen matrix.
inline void write_weight_gradient(const Pass& pass, const GradientSlot& slot, const at::Tensor& a,
                                  const at::Tensor& b) {
  if (slot.wanted())
    pass.ops->matmul(slot.sum, a.t(), b, slot.accumulate ? slot.sum : at::Tensor());
}

}  // namespace lockstep

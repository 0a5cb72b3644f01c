#pragma once

#include <ATen/core/Tensor.h>

#include "lockstep/ops/detail/chunks.h"

namespace lockstep {

/// The divisor that clips gradients of this `norm` to at most `max_norm`; 0 disables clipping.
at::Tensor clipping_divisor(const at::Tensor& norm, double max_norm);

}  // namespace lockstep

#pragma once

#include <ATen/core/Tensor.h>

#include "lockstep/ops/detail/chunks.h"

namespace lockstep {

/// What to divide gradients of this norm by so that it is at most `max_norm`; 0 means no limit.
at::Tensor clipping_divisor(const at::Tensor& norm, double max_norm);

}  // namespace lockstep

#pragma once

#include "lockstep/ops/detail/fused_ops.h"

namespace lockstep::gpu {

AttentionGradientsOp flash_gradients, efficient_gradients;

}  // namespace lockstep::gpu

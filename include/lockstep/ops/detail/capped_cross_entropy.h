#pragma once

#include "lockstep/ops/cross_entropy.h"

namespace lockstep {

struct Ops;

/// `CrossEntropyOp` on cap tanh(logits / cap). The gradient is w.r.t. the logits as they are given.
using CappedCrossEntropyOp = at::Tensor(const Ops& ops, const at::Tensor& logits,
                                        const at::Tensor& targets, std::int64_t classes,
                                        const at::Tensor& gradient_scale, double cap);

namespace composed {
CappedCrossEntropyOp capped_cross_entropy;
}
namespace cpu {
CappedCrossEntropyOp capped_cross_entropy;
}
namespace cuda {
CappedCrossEntropyOp capped_cross_entropy;
}

}  // namespace lockstep

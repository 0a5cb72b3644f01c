#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>

namespace lockstep {

/// The fp32 loss of each row of contiguous `logits`, whose columns past `classes` are padding.
/// Given `gradient_scale` (an fp32 scalar on the device), it overwrites the logits with the
/// gradient of the losses' sum times that scale, so that no second such matrix is needed.
using CrossEntropyOp = at::Tensor(const at::Tensor& logits, const at::Tensor& targets,
                                  std::int64_t classes, const at::Tensor& gradient_scale);

namespace reference {
CrossEntropyOp cross_entropy;
}
namespace cpu {
CrossEntropyOp cross_entropy;
}
namespace cuda {
CrossEntropyOp cross_entropy;
}

}  // namespace lockstep

#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>

namespace lockstep {

/// The fp32 loss of each row of contiguous `logits`, whose columns past `classes` are padding.
/// Given `gradient_scale`, it overwrites the logits with the gradient of each row's loss times that
/// scale, so that no second such matrix is needed. The scale is fp32, on the device: a scalar, or
/// contiguous [rows].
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

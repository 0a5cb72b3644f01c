#pragma once

#include <ATen/core/Tensor.h>

namespace lockstep::testing {

/// In the L2 norm: small values would pass any absolute tolerance.
inline double relative_error(const at::Tensor& actual, const at::Tensor& expected) {
  const at::Tensor wide = expected.to(at::kDouble);
  return actual.to(at::kDouble).sub(wide).norm().div(wide.norm()).item<double>();
}

}  // namespace lockstep::testing

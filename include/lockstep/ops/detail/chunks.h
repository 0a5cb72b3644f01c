#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>

namespace lockstep {

/// How much of a large tensor to work on at once: a CPU's cache, or enough to keep a GPU busy.
inline std::int64_t chunk_elements(at::Device device) {
  return device.is_cpu() ? 1 << 18 : 1 << 24;
}

/// Of a flat tensor, as a scalar on its device.
at::Tensor sum_of_squares(const at::Tensor& values);

}  // namespace lockstep

#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>

namespace lockstep {

/// How much of a large tensor to process at once: what fits a CPU's cache, or keeps a GPU busy.
inline std::int64_t chunk_elements(at::Device device) {
  return device.is_cpu() ? 1 << 18 : 1 << 24;
}

/// `values` is flat. Returns a scalar on the same device.
at::Tensor sum_of_squares(const at::Tensor& values);

}  // namespace lockstep

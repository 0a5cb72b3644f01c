#pragma once

#include <ATen/core/Tensor.h>

namespace lockstep {

/// Zeros, for a model-sized buffer. On a CPU they are fresh mmap pages, which the operating system
/// zeroes on first use, so no separate fill is needed.
at::Tensor zeroed_buffer(at::IntArrayRef shape, at::ScalarType dtype, at::Device device);

}  // namespace lockstep

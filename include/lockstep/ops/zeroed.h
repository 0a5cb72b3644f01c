#pragma once

#include <ATen/core/Tensor.h>

namespace lockstep {

/// Zeros, for a buffer of the model's size. On a CPU they are fresh pages, which the kernel clears
/// when they are first used, so making them takes no time and no pass of its own.
at::Tensor zeroed_buffer(at::IntArrayRef shape, at::ScalarType dtype, at::Device device);

}  // namespace lockstep

#pragma once

#include "ops/gpu/launch.h"

namespace lockstep::fibers {

/// Runs the kernel at once, on memory that the host can reach.
inline void launch(const kernels::Call& call, std::span<const at::Tensor> /*operands*/) {
  std::visit([](const auto& arguments) { kernels::launch(arguments, nullptr); }, call);
}

}  // namespace lockstep::fibers

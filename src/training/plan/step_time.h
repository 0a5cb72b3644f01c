#pragma once

#include <optional>

#include "lockstep/job/detail/gpu_models.h"
#include "lockstep/training/detail/fitting.h"

namespace lockstep {

/// The share of a GPU's peak FLOP/s that a step is assumed to reach, recomputation included.
inline constexpr double kAssumedUtilization = 0.4;

/// A step's seconds, from its FLOPs and bytes at assumed rates. Empty for GPUs of no known model.
std::optional<double> estimate_step_seconds(const Architecture& model, const Job& job,
                                            const DataSize& data, const GpuRequest& gpus,
                                            std::int64_t global_batch_size);

}  // namespace lockstep

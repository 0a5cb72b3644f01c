#pragma once

#include <string>

#include "lockstep/training/detail/fitting.h"

namespace lockstep {

/// What a model's attention needs that a GPU's fastest kernel lacks.
struct AttentionCost {
  /// Empty if it lacks nothing.
  std::string cause;
  /// An estimate of the time that this adds, as a share of the forward and backward passes'.
  double added = 0;
};

/// `compute_capability` is 0 for a CPU, whose kernel has everything.
AttentionCost attention_cost(const Architecture& model, const Job& job, int compute_capability,
                             const DataSize& data);

/// The plan's line about it, if there is anything to say.
std::string attention_line(const Architecture& model, const Job& job, int compute_capability,
                           const DataSize& data);

}  // namespace lockstep

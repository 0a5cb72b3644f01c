#pragma once

#include <array>

#include "lockstep/training/detail/weight_layout.h"

namespace lockstep {

/// With shard_model, a pass is a fixed sequence of stages, each the use of one unit. So a rank that
/// has no batch can still join every collective. Two buffers for weights and two for gradients take
/// turns: one is in use while the other is being all-gathered or reduce-scattered. CPUs have one
/// for gradients.
struct Stage {
  static constexpr int kNone = -1;

  /// Its index in the layout.
  std::size_t unit = 0;
  /// What the unit is gathered as.
  at::ScalarType dtype = at::kFloat;
  std::int64_t bytes = 0;
  int weight_buffer = kNone, gradient_buffer = kNone;
  /// False where the buffer still holds the unit.
  bool gathers = false;
};

/// Empty without shard_model.
std::vector<Stage> stages_of(const WeightLayout& layout, bool training);

struct StageBuffers {
  std::array<std::int64_t, 2> weight_bytes{}, gradient_floats{};
};

/// Large enough for passes of either kind.
StageBuffers stage_buffers(const WeightLayout& layout);

}  // namespace lockstep

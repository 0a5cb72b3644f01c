#pragma once

#include "lockstep/job/job.h"
#include "lockstep/models/model.h"
#include "lockstep/optim/sharding.h"

namespace lockstep {

/// What is sharded across the ranks, besides the optimizer's state.
enum class Sharded {
  kNothing,
  /// The fp32 copy of weights whose matmuls are in half precision.
  kMasterWeights,
  /// The weights and their gradients.
  kModel,
};

at::ScalarType matmul_dtype(const HardwareSettings& settings);

/// For training, with all keys resolved.
Sharded choose_sharded(const Job& job, const Architecture& model, int ranks);

/// What a layout depends on, besides the model and the job.
struct LayoutTarget {
  Sharded sharded = Sharded::kNothing;
  int ranks = 1, rank = 0;
  bool on_cpu = true;
};

/// Where a model's weights will be. Vectors, position tables, a classifier's head and whatever LoRA
/// trains are small, and stay whole in the flat buffers.
struct WeightLayout {
  /// Moves the model's parameters, so it comes before their allocation.
  WeightLayout(Model& of, const Job& job, LayoutTarget on);

  [[nodiscard]] bool is_quantized(const WeightUnit& unit) const;
  /// Otherwise every rank holds all of it.
  [[nodiscard]] bool is_sharded(const WeightUnit& unit) const;
  /// Of that many of its elements, as they are held between uses.
  [[nodiscard]] std::int64_t stored_bytes(const WeightUnit& unit, std::int64_t elements) const;
  /// The dtype of those bytes.
  [[nodiscard]] at::ScalarType stored_dtype(const WeightUnit& unit) const;

  const Model* model;
  LayoutTarget target;
  /// The dtype of matmuls.
  at::ScalarType dtype;
  std::vector<WeightUnit> units;
  /// Of the trained parameters.
  Sharding sharding;
};

}  // namespace lockstep

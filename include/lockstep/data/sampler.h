#pragma once

#include <cstdint>
#include <vector>

#include "lockstep/data/dataset.h"

namespace lockstep {

/// Stored in checkpoints; changes whenever the order of examples for a seed would.
inline constexpr int kExampleOrderVersion = 1;

struct SamplerSettings {
  std::int64_t global_batch_size = 1;
  /// The most examples in one micro-batch.
  std::int64_t micro_batch_size = 1;
  bool shuffle = true;
  std::uint64_t seed = 0;
};

/// One rank's part of a step, and the totals of the whole step.
struct StepShare {
  std::int64_t epoch = 0;
  /// Dataset indices. No micro-batch is empty, but a rank may have none.
  std::vector<std::vector<std::int64_t>> micro_batches;
  std::int64_t examples = 0;
  std::int64_t tokens = 0;
  std::int64_t targets = 0;
  /// The examples of `micro_batches`, as they are trained in this step.
  std::vector<std::vector<Example>> own_examples;
};

/// Decides which examples make up a step, and which rank trains on each. It has no state and sends
/// no message: every rank computes the same answer.
class DistributedSampler {
 public:
  DistributedSampler(const Dataset& dataset, const SamplerSettings& settings, int ranks);

  [[nodiscard]] std::int64_t steps_per_epoch() const;
  /// `step` counts from 0, across epochs.
  [[nodiscard]] StepShare share(std::int64_t step, int rank) const;

 private:
  const Dataset* dataset_;
  SamplerSettings settings_;
  int ranks_;
};

}  // namespace lockstep

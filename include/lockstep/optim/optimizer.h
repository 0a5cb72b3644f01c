#pragma once

#include <memory>
#include <vector>

#include "lockstep/job/job.h"
#include "lockstep/models/parameters.h"
#include "lockstep/ops/ops.h"
#include "lockstep/optim/state_tensor.h"

namespace lockstep {

/// The tensors are fp32 scalars on the device.
struct Update {
  std::int64_t step = 0;
  double learning_rate = 0;
  /// Gradients are divided by this, which unscales and clips them.
  at::Tensor divisor;
  /// 1 skips the step, leaving the weights and the state unchanged.
  at::Tensor skip;
};

class Optimizer {
 public:
  virtual ~Optimizer() = default;

  /// Updates this rank's shard of the fp32 master weights and of their half-precision copy. May
  /// overwrite the gradients.
  virtual void step(const Update& update) = 0;
  /// The state, named after the Hugging Face tensors and independent of world size and padding.
  [[nodiscard]] virtual std::vector<StateTensor> state() const = 0;
};

/// Adafactor's state is too small to be worth sharding.
inline bool shards_state(const OptimizerSettings& settings) {
  return settings.shard_optimizer && settings.optim != OptimizerKind::kAdafactor;
}

/// The optimizer state's total size over all ranks, computed without allocating it.
std::int64_t optimizer_state_bytes(OptimizerKind kind, const Parameters& parameters);

/// `parameters` must have gradients allocated, and must outlive the optimizer.
std::unique_ptr<Optimizer> make_optimizer(const OptimizerSettings& settings,
                                          const Parameters& parameters, const Sharding& sharding,
                                          const Ops& ops);

}  // namespace lockstep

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
  /// Gradients are divided by it.
  at::Tensor divisor;
  /// 1 leaves the weights and the state as they are.
  at::Tensor skip;
};

class Optimizer {
 public:
  virtual ~Optimizer() = default;

  /// Updates this rank's pieces of the values, and of their half-precision copy. It may overwrite
  /// the gradients.
  virtual void step(const Update& update) = 0;
  /// Named after the Hugging Face tensors, whatever the ranks and the padding.
  [[nodiscard]] virtual std::vector<StateTensor> state() const = 0;
};

/// Adafactor needs whole tensors, and its state is too small to be worth sharding.
inline bool shards_state(const OptimizerSettings& settings) {
  return settings.shard_optimizer && settings.optim != OptimizerKind::kAdafactor;
}

/// The state's size over all ranks, before it exists.
std::int64_t optimizer_state_bytes(OptimizerKind kind, const Parameters& parameters);

/// The parameters must have their gradients, and outlive it.
std::unique_ptr<Optimizer> make_optimizer(const OptimizerSettings& settings,
                                          const Parameters& parameters, const Sharding& sharding,
                                          const Ops& ops);

}  // namespace lockstep

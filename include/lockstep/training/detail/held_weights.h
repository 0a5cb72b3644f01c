#pragma once

#include <functional>
#include <memory>

#include "lockstep/training/detail/weight_layout.h"
#include "lockstep/training/rank.h"

namespace lockstep {

/// The side of a WeightStore that the training loop sees. This one is for weights that every rank
/// holds whole, and has nothing to do. All ranks call each member together.
class HeldWeights {
 public:
  virtual ~HeldWeights() = default;

  /// Null for a model that was allocated without one.
  [[nodiscard]] const WeightLayout* layout() const { return layout_.get(); }
  [[nodiscard]] Sharded sharded() const {
    return layout_ ? layout_->target.sharded : Sharded::kNothing;
  }

  /// After `Parameters::allocate_gradients`.
  virtual void allocate_gradients() {}
  virtual void forget_gradients() {}
  /// Ends a round of passes, of which the ranks may have run different numbers: it serves this
  /// rank's shards to the others until they are done. No other collective may come before it.
  virtual void settle() {}
  /// The optimizer has updated this rank's shards and their operands.
  virtual void share_update() {}
  /// Something else has changed this rank's shards.
  virtual void refresh() {}

  /// Told when a pass starts waiting for other ranks, and when it goes on. May be empty.
  std::function<void(bool waiting)> on_wait;

 protected:
  void wait(const std::function<void()>& join) const;

 private:
  friend std::shared_ptr<HeldWeights> allocate_weights(Model&, Rank&, const Job&, Sharded,
                                                       const Ops&);

  std::unique_ptr<const WeightLayout> layout_;
  std::unique_ptr<WeightStore> dequantizer_;
};

/// Allocates the model's weights, zeroed, and gives it the store that they need. Sharded weights
/// need a connected rank. The result has to outlive the model's passes.
std::shared_ptr<HeldWeights> allocate_weights(Model& model, Rank& rank, const Job& job,
                                              Sharded sharded, const Ops& ops);

}  // namespace lockstep

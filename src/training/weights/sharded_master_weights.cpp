#include <map>

#include "stores.h"

namespace lockstep {
namespace {

/// Every rank has all the half-precision operands and gradients, and its shard of the fp32 values.
/// After an update the operands are all-gathered in the order of the forward pass, which waits for
/// one group at a time.
class ShardedMasterWeights final : public ShardedStore {
 public:
  ShardedMasterWeights(const WeightLayout& layout, Rank& rank)
      : weight_layout_(&layout), collectives_(&rank.collectives()) {
    point_into(layout.model->parameters.operand_copy(), &WeightShard::operand);
  }

  void acquire(const WeightGroup& group) override {
    if (const auto arrival = arrivals_.extract(group.index)) wait(arrival.mapped());
  }

  void allocate_gradients() override {
    point_into(weight_layout_->model->parameters.gradients(), &WeightShard::gradient);
  }

  void settle() override { collectives_->join(); }

  void share_update() override {
    const at::Tensor operands = weight_layout_->model->parameters.operand_copy();
    for (const WeightUnit& unit : weight_layout_->units) {
      for (const Extent bucket : weight_layout_->sharding.buckets()) {
        if (bucket.begin >= unit.begin && bucket.begin < unit.begin + unit.length)
          collectives_->all_gather(as_floats(operands.narrow(0, bucket.begin, bucket.count)));
      }
      arrivals_[unit.group] = collectives_->mark();
    }
  }

  void refresh() override {
    settle();
    for (const WeightUnit& unit : weight_layout_->units) {
      for_own_shards(*weight_layout_, unit, [](Parameter&, WeightShard& shard, Extent) {
        shard.operand.copy_(shard.value);
      });
    }
    share_update();
  }

 private:
  void point_into(const at::Tensor& flat, at::Tensor WeightShard::* view) const {
    for (const WeightUnit& unit : weight_layout_->units) {
      for_own_shards(*weight_layout_, unit,
                     [&](Parameter& parameter, WeightShard& shard, Extent place) {
                       shard.*view = flat.narrow(0, parameter.offset + shard.first, place.count);
                     });
    }
  }

  const WeightLayout* weight_layout_;
  Collectives* collectives_;
  /// By group: waits for its all-gathers.
  std::map<int, std::function<void()>> arrivals_;
};

}  // namespace

std::shared_ptr<ShardedStore> make_sharded_master_weights(const WeightLayout& layout, Rank& rank) {
  return std::make_shared<ShardedMasterWeights>(layout, rank);
}

}  // namespace lockstep

#include "lockstep/training/reducer.h"

#include "lockstep/ops/ops.h"

namespace lockstep {
namespace {

at::Tensor part_of(const at::Tensor& flat, Extent extent) {
  return flat.narrow(0, extent.begin, extent.count);
}

/// The buckets of sharded weights lie beyond a buffer that leaves them out.
bool holds(const at::Tensor& flat, Extent bucket) { return bucket.begin < flat.numel(); }

}  // namespace

void GradientReducer::reduce_from(std::int64_t offset) {
  const std::vector<Extent>& buckets = sharding_->buckets();
  for (; waiting_ > 0 && buckets[waiting_ - 1].begin >= offset; --waiting_) {
    if (!holds(parameters_->gradients(), buckets[waiting_ - 1])) continue;
    const at::Tensor bucket = part_of(parameters_->gradients(), buckets[waiting_ - 1]);
    if (sharding_->sharded()) {
      collectives_->reduce_scatter(bucket);
    } else {
      collectives_->all_reduce(bucket);
    }
  }
}

void GradientReducer::finish() {
  reduce_from(0);
  collectives_->join();
  waiting_ = sharding_->buckets().size();
}

at::Tensor GradientReducer::own_squared_norm() const {
  return composed::squared_norm(reference_ops(), own_gradients())();
}

std::vector<at::Tensor> GradientReducer::own_gradients() const {
  std::vector<at::Tensor> slices;
  for (const Extent bucket : sharding_->buckets()) {
    if (holds(parameters_->gradients(), bucket))
      slices.push_back(part_of(parameters_->gradients(), sharding_->own_slice(bucket)));
  }
  for (const Parameter& parameter : *parameters_) {
    for (const WeightShard& shard : parameter.shards) {
      if (shard.gradient.defined() && !parameter.gradient.defined())
        slices.push_back(shard.gradient);
    }
  }
  return slices;
}

void GradientReducer::gather_values() const {
  for (const Extent bucket : sharding_->buckets()) {
    if (holds(parameters_->values(), bucket))
      collectives_->all_gather(part_of(parameters_->values(), bucket));
  }
  collectives_->join();
}

}  // namespace lockstep

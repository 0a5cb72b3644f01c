#pragma once

#include "lockstep/training/detail/held_weights.h"

namespace lockstep {

/// This rank's slice of each unit, or all of a unit that is not sharded.
using OwnSlices = std::vector<at::Tensor>;

/// A store, and the training loop's side of it.
class ShardedStore : public ResidentWeights, public HeldWeights {};

// The layout has to outlive each of these.
std::shared_ptr<ShardedStore> make_sharded_master_weights(const WeightLayout& layout, Rank& rank);
std::shared_ptr<ShardedStore> make_sharded_model(const WeightLayout& layout, OwnSlices slices,
                                                 Rank& rank);
/// Dequantizes a block's matrices while it is acquired. `inner` holds the other weights, and for a
/// sharded 4-bit matrix its `value` gives the codes.
std::unique_ptr<WeightStore> make_dequantizer(const WeightLayout& layout, WeightStore& inner,
                                              DequantizeNf4Op* dequantize);

/// Calls `visit` for each shard of the unit that this rank holds, with its place in the rank's
/// slice and its length, padding included.
void for_own_shards(const WeightLayout& layout, const WeightUnit& unit,
                    const std::function<void(Parameter&, WeightShard&, Extent)>& visit);

/// Collectives move floats, and an all-gather does not look at them.
inline at::Tensor as_floats(const at::Tensor& flat) { return flat.view(at::kFloat); }

}  // namespace lockstep

#include <ATen/ops/empty.h>

#include <algorithm>

#include "lockstep/ops/zeroed.h"
#include "stores.h"

namespace lockstep {
namespace {

/// A parameter's pieces, with `state_offset` counted from the start of the owner's slice.
std::vector<Piece> pieces_of(const WeightLayout& layout, const WeightUnit& unit,
                             const Parameter& parameter) {
  const Extent room{parameter.offset, parameter.room()};
  if (!layout.is_sharded(unit)) return {{room, kEveryRank, room.begin - unit.begin}};
  const auto [sharded, ranks, rank, on_cpu] = layout.target;
  std::vector<Piece> pieces =
      parameter.frozen
          ? Sharding({{unit.begin, unit.length}}, unit.length, ranks, rank, true).pieces(room)
          : layout.sharding.pieces(room);
  std::erase_if(pieces, [&](const Piece& piece) {
    return piece.extent.begin >= parameter.offset + parameter.elements();
  });
  for (Piece& piece : pieces) piece.state_offset -= unit.begin / ranks;
  return pieces;
}

at::Tensor allocate_slice(const WeightLayout& layout, const WeightUnit& unit, at::Device device) {
  const bool quantized = layout.is_quantized(unit);
  const std::int64_t per_entry = quantized ? 2 : 1;
  const std::int64_t length = unit.length / (layout.is_sharded(unit) ? layout.target.ranks : 1);
  at::Tensor slice = zeroed_buffer({length / per_entry}, layout.stored_dtype(unit), device);
  for (Parameter* parameter : unit.parameters) {
    for (const Piece& piece : pieces_of(layout, unit, *parameter)) {
      const std::int64_t first = piece.extent.begin - parameter->offset;
      parameter->shards.push_back(
          {piece.rank, first, std::min(piece.extent.count, parameter->elements() - first)});
    }
    if (!quantized) continue;
    parameter->nf4 =
        std::make_shared<Nf4Matrix>(Nf4Matrix{layout.model->parameters.frozen_dtype(),
                                              layout.model->architecture.transposed_weights,
                                              {.codes = slice.new_empty({0})}});
  }
  for_own_shards(layout, unit, [&](Parameter& /*parameter*/, WeightShard& shard, Extent place) {
    shard.value = slice.narrow(0, place.begin / per_entry, place.count / per_entry);
  });
  return slice;
}

}  // namespace

void for_own_shards(const WeightLayout& layout, const WeightUnit& unit,
                    const std::function<void(Parameter&, WeightShard&, Extent)>& visit) {
  for (Parameter* parameter : unit.parameters) {
    auto shard = parameter->shards.begin();
    for (const Piece& piece : pieces_of(layout, unit, *parameter)) {
      if (piece.rank == kEveryRank || piece.rank == layout.target.rank)
        visit(*parameter, *shard, {piece.state_offset, piece.extent.count});
      ++shard;
    }
  }
}

void HeldWeights::wait(const std::function<void()>& join) const {
  if (on_wait) on_wait(true);
  join();
  if (on_wait) on_wait(false);
}

std::shared_ptr<HeldWeights> allocate_weights(Model& model, Rank& rank, const Job& job,
                                              Sharded sharded, const Ops& ops) {
  const World& world = rank.world();
  auto layout = std::make_unique<WeightLayout>(
      model, job, LayoutTarget{sharded, world.size(), world.rank(), rank.device().is_cpu()});
  layout->dtype = rank.dtype();
  model.parameters.allocate(rank.device(), rank.dtype(), world.size());
  OwnSlices slices;
  for (const WeightUnit& unit : layout->units)
    slices.push_back(allocate_slice(*layout, unit, rank.device()));

  std::shared_ptr<ShardedStore> store;
  if (sharded == Sharded::kMasterWeights) store = make_sharded_master_weights(*layout, rank);
  if (sharded == Sharded::kModel) store = make_sharded_model(*layout, std::move(slices), rank);
  WeightStore* outermost = store ? store.get() : &resident_weights();
  std::shared_ptr<HeldWeights> weights = store ? store : std::make_shared<HeldWeights>();
  if (model.architecture.lora && model.architecture.lora->nf4) {
    weights->dequantizer_ = make_dequantizer(*layout, *outermost, ops.fused.dequantize_nf4);
    outermost = weights->dequantizer_.get();
  }
  model.parameters.set_store(*outermost);
  weights->layout_ = std::move(layout);
  return weights;
}

}  // namespace lockstep

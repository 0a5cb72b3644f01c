#include "lockstep/training/detail/buckets.h"

#include <ATen/ops/zeros.h>

#include <algorithm>
#include <set>

#include "lockstep/comm/marker.h"
#include "lockstep/models/model.h"
#include "lockstep/optim/optimizer.h"
#include "lockstep/training/detail/stages.h"

namespace lockstep {

std::int64_t bucket_length(std::int64_t length, bool on_cpu) {
  // MPI wants messages that fit a cache. NCCL wants few and large ones, as a non-blocking
  // communicator starts a thread for each. A small model still gets several.
  constexpr std::int64_t kMostGpuBuckets = 64;
  const std::int64_t preferred =
      on_cpu ? 1 << 21 : std::max<std::int64_t>(1 << 23, length / kMostGpuBuckets);
  return std::min(preferred, length / 4);
}

Sharding make_sharding(const Rank& rank, std::int64_t length, const Job& job) {
  return {length, bucket_length(length, rank.device().is_cpu()), rank.world().size(),
          rank.world().rank(), shards_state(job.optimizer)};
}

void warm_up_collectives(Rank& rank, const Architecture& architecture, const Job& job,
                         Sharded sharded) {
  World& world = rank.world();
  if (rank.device().is_cpu() || world.size() == 1) return;
  Model model(architecture);
  const WeightLayout layout(model, job, {sharded, world.size(), world.rank(), /*on_cpu=*/false});
  // In floats.
  std::set<std::int64_t> reduced;
  std::set<std::int64_t> gathered;
  for (const Extent bucket : layout.sharding.buckets()) {
    reduced.insert(bucket.count);
    if (bucket.begin < model.parameters.values_length(world.size())) {
      gathered.insert(bucket.count);
    } else if (sharded == Sharded::kMasterWeights) {
      gathered.insert(bucket.count / 2);
    }
  }
  for (const Stage& stage : stages_of(layout, /*training=*/false))
    gathered.insert(stage.bytes / std::int64_t{sizeof(float)});
  const at::Tensor buffer = at::zeros({std::max(*reduced.rbegin(), *gathered.rbegin())},
                                      at::device(rank.device()).dtype(at::kFloat));
  Collectives& collectives = rank.collectives();
  for (const std::int64_t size : reduced) {
    if (layout.sharding.sharded()) {
      collectives.reduce_scatter(buffer.narrow(0, 0, size));
    } else {
      collectives.all_reduce(buffer.narrow(0, 0, size));
    }
  }
  for (const std::int64_t size : gathered) collectives.all_gather(buffer.narrow(0, 0, size));
  collectives.all_reduce(buffer.narrow(0, 0, 2));  // A step's loss and squared norm
  collectives.join();
  const Marker end(rank.device());
  world.wait_until([&] {
    collectives.check();
    return end.reached();
  });
}

}  // namespace lockstep

#include "lockstep/training/detail/buckets.h"

#include <ATen/ops/zeros.h>

#include <algorithm>
#include <set>

#include "lockstep/comm/marker.h"
#include "lockstep/models/model.h"
#include "lockstep/optim/optimizer.h"

namespace lockstep {

Sharding make_sharding(const Rank& rank, std::int64_t length, const Job& job) {
  // MPI wants messages that fit a cache. NCCL wants few and large ones, as a non-blocking
  // communicator starts a thread for each. A small model still gets several.
  constexpr std::int64_t kMostGpuBuckets = 64;
  const std::int64_t preferred =
      rank.device().is_cpu() ? 1 << 21 : std::max<std::int64_t>(1 << 23, length / kMostGpuBuckets);
  return {length, std::min(preferred, length / 4), rank.world().size(), rank.world().rank(),
          shards_state(job.optimizer)};
}

void warm_up_collectives(Rank& rank, const Architecture& architecture, const Job& job) {
  World& world = rank.world();
  if (rank.device().is_cpu() || world.size() == 1) return;
  const Sharding sharding =
      make_sharding(rank, Model(architecture).parameters.buffer_length(world.size()), job);
  std::set<std::int64_t> sizes;
  for (const Extent bucket : sharding.buckets()) sizes.insert(bucket.count);
  const at::Tensor buffer =
      at::zeros({*sizes.rbegin()}, at::device(rank.device()).dtype(at::kFloat));
  Collectives& collectives = rank.collectives();
  for (const std::int64_t size : sizes) {
    const at::Tensor bucket = buffer.narrow(0, 0, size);
    if (sharding.sharded()) {
      collectives.reduce_scatter(bucket);
    } else {
      collectives.all_reduce(bucket);
    }
    collectives.all_gather(bucket);
  }
  collectives.all_reduce(buffer.narrow(0, 0, 2));  // A step's loss and squared norm
  collectives.join();
  const Marker end(rank.device());
  world.wait_until([&] {
    collectives.check();
    return end.reached();
  });
}

}  // namespace lockstep

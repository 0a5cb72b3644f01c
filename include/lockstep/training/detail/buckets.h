#pragma once

#include "lockstep/models/architecture.h"
#include "lockstep/optim/sharding.h"
#include "lockstep/training/detail/weight_layout.h"
#include "lockstep/training/rank.h"

namespace lockstep {

/// For flat buffers of that length.
std::int64_t bucket_length(std::int64_t length, bool on_cpu);

/// Cuts flat buffers of that length into the buckets that the ranks exchange.
Sharding make_sharding(const Rank& rank, std::int64_t length, const Job& job);

/// Runs every collective of a step once, at each size that it will have. NCCL connects and
/// allocates for an algorithm on first use, which could fail once the weights fill the GPU.
void warm_up_collectives(Rank& rank, const Architecture& architecture, const Job& job,
                         Sharded sharded);

}  // namespace lockstep

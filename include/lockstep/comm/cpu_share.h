#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "lockstep/base/environment.h"

namespace lockstep {

class World;

struct CpuShare {
  int threads = 1;
  /// The thread count for work that one rank does for the whole node: the total of the node's
  /// ranks, or fewer if the user has pinned this rank.
  int node_threads = 1;
  /// The CPU affinity as the plan prints it, such as "cores 0-3".
  std::string binding;
};

/// Undoes the launcher's default pinning and gives this rank its share of the node's cores, within
/// the cpuset and the CPU quota. A binding that the user asked for is kept. `threads` overrides the
/// thread count. Call it on all ranks, before the compute threads start.
CpuShare claim_cpu_share(World& world, std::optional<std::int64_t> threads,
                         const Environment& environment);

}  // namespace lockstep

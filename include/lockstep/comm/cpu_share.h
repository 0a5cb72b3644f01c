#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "lockstep/base/environment.h"

namespace lockstep {

class World;

struct CpuShare {
  int threads = 1;
  /// The threads of all ranks on this node, for work that one of them does for all; fewer where
  /// the user has bound this rank.
  int node_threads = 1;
  /// For the plan, as in "cores 0-3".
  std::string binding;
};

/// Undoes the launcher's default pinning and gives this rank its share of the node, within the
/// cpuset and the CPU quota. A binding that the user asked for is kept. `threads` overrides the
/// count. Call it on all ranks, before the compute threads start.
CpuShare claim_cpu_share(World& world, std::optional<std::int64_t> threads,
                         const Environment& environment);

}  // namespace lockstep

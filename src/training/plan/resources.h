#pragma once

#include "lockstep/training/detail/fitting.h"
#include "lockstep/training/plan.h"

// Holds a job's needs against the memory and the disk that there are. All ranks call these
// together.

namespace lockstep {

/// With the room that they had before the model was loaded.
Devices devices_of(const Rank& rank, const Job& job, const Workload& workload);

/// As in "weights 1.2 GB, gradients ...".
std::string describe_parts(const MemoryNeed& need);

/// These two give a line of the plan, and warn where the room is short.
std::string describe_memory(const Plan& plan, const Rank& rank, const Job& job,
                            const Workload& workload);
/// Empty on the ranks that write nothing.
std::string describe_disk(const Plan& plan, const Rank& rank, const Job& job,
                          const Workload& workload);

}  // namespace lockstep

#pragma once

#include "lockstep/training/plan.h"

// Holds a job's needs against the memory and the disk that there are. All ranks call these
// together.

namespace lockstep {

/// per_device_eval_batch_size, or less where that makes evaluation fit on every rank.
std::int64_t fit_eval_batch_size(const Rank& rank, const Job& job, const Workload& workload,
                                 bool evaluates);

/// These two give a line of the plan, and warn where the room is short.
std::string describe_memory(const Plan& plan, const Rank& rank, const Job& job,
                            const Workload& workload, std::int64_t micro_batch);
/// Empty on the ranks that write nothing.
std::string describe_disk(const Plan& plan, const Rank& rank, const Job& job,
                          const Workload& workload);

}  // namespace lockstep

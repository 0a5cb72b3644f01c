#pragma once

#include "lockstep/training/plan.h"
#include "lockstep/training/workload.h"

// The reference model's log-probabilities, for a task that needs them. They become the labels of
// the corpus's sequences, so the reference model is never in memory beside the trained one.

namespace lockstep {

/// Reads them from the checkpoint that the plan resumes, if it has them. Otherwise all ranks
/// compute them with the workload's model, which must not be trained or restored yet.
void label_with_reference(Rank& rank, Workload& workload, Job job, const Plan& plan);

/// For `train eval`, before its model is loaded. The reference is the model that the evaluated
/// one's run started from.
void label_with_starting_model(Rank& rank, Workload& workload, const Job& job);

}  // namespace lockstep

#pragma once

#include "lockstep/training/identity.h"
#include "lockstep/training/workload.h"

// What a job leaves open is decided by the run that it goes on with: its data rules, its
// precision and its chat template's date. All ranks call these together.

namespace lockstep {

/// `open_workload` and `load_data` for training, with the choices of the job's run if it has one.
/// Throws InputError if these GPUs lack that run's precision.
Workload open_run(Rank& rank, Job& job);

/// Complete once the model is loaded.
Identity identity_of(const Job& job, const Workload& workload);

/// Fills in `bf16: auto`, and the type of an fp16 job's frozen weights, as for a new run.
void choose_precision(const Rank& rank, Job& job);

/// Sets the job's data rules to those of the run that it goes on with, if any.
void keep_earlier_rules(Rank& rank, Job& job);

/// `open_workload`, short of any choice that depends on a run, and of LoRA.
Workload open_source_and_task(Rank& rank, Job& job, Purpose purpose, bool infer_task);

}  // namespace lockstep

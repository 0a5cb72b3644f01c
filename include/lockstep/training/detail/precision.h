#pragma once

#include "lockstep/training/identity.h"
#include "lockstep/training/workload.h"

namespace lockstep {

/// What a job leaves to Lockstep: `bf16: auto`, and the type of an fp16 job's frozen weights.
struct OpenPrecision {
  explicit OpenPrecision(const Job& job)
      : bf16(job.hardware.bf16_auto),
        frozen_dtype(job.hardware.fp16 && job.lora.lora_rank > 0 && !job.lora.frozen_dtype) {}

  bool bf16, frozen_dtype;
};

/// Fills those in as for a new run.
void choose_precision(const Rank& rank, Job& job);

/// Where the job has a run already, replaces them with that run's. All ranks call it, before the
/// model is loaded. Throws InputError if these GPUs lack the run's precision.
void keep_earlier_precision(Rank& rank, Job& job, Workload& workload, OpenPrecision open,
                            const Identity& identity);

}  // namespace lockstep

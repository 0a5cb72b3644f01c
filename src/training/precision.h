#pragma once

#include "lockstep/training/rank.h"

namespace lockstep {

/// Settles what the job leaves open: `bf16: auto`, and the type of an fp16 job's frozen weights. A
/// job that `trains` keeps the choices of the run that it goes on with. All ranks call it.
void settle_precision(Rank& rank, Job& job, bool trains);

}  // namespace lockstep

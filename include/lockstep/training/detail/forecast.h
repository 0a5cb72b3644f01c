#pragma once

#include "lockstep/training/rank.h"

namespace lockstep {

/// The answer of `train plan`, as text or JSON: whether the job fits on the GPUs that it names, or
/// else on this machine, with which settings, and how long it may take. It reads no weights.
std::string forecast(Rank& rank, Job job, const Inventory& inventory);

}  // namespace lockstep

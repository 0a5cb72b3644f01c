#pragma once

#include "lockstep/training/plan.h"

namespace lockstep {

/// Writes README.md, or README.lockstep.md if that is somebody else's or has been edited. A failure
/// is a warning.
void write_model_card(const Job& job, const Workload& workload, const Plan& plan,
                      const Progress& progress, const Metrics& scores);

/// Removes a card that is as it was written.
void remove_model_card(const fs::path& folder);

}  // namespace lockstep

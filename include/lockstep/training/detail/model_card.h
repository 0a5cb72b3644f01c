#pragma once

#include <set>

#include "lockstep/base/files.h"
#include "lockstep/training/plan.h"

namespace lockstep {

/// Writes README.md, or README.lockstep.md if that is somebody else's or has been edited. A failure
/// is a warning.
void write_model_card(const Job& job, const Workload& workload, const Plan& plan,
                      const Progress& progress, const Metrics& scores, const Heartbeat& heartbeat);

/// The cards in the folder that are as they were written.
std::set<std::string> unedited_cards(const fs::path& folder);

}  // namespace lockstep

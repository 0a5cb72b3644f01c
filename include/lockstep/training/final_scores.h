#pragma once

#include <optional>

#include "lockstep/training/evaluation.h"
#include "lockstep/training/plan.h"

namespace lockstep {

/// Loads the model at the top of output_dir, and scores it. The names carry their data set, as in
/// `test_spearman`. Empty if it was interrupted.
std::optional<Metrics> score_saved_model(Rank& rank, const Workload& workload, const Job& job,
                                         const Plan& plan, const Progress& progress,
                                         const EvaluationOptions& options);

}  // namespace lockstep

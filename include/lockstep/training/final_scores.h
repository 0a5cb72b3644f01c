#pragma once

#include <optional>

#include "lockstep/training/evaluation.h"
#include "lockstep/training/plan.h"

namespace lockstep {

/// Scores the model at the top of output_dir, loading it if it differs from the one in memory. The
/// names carry their data set, as in `test_spearman`. Empty if it was interrupted.
std::optional<Metrics> score_saved_model(Rank& rank, const Workload& workload, const Job& job,
                                         const Plan& plan, const Progress& progress,
                                         const EvaluationOptions& options);
/// The same, and for a classifier its confusion matrix on the test data, or else the validation
/// data.
std::optional<Metrics> score_saved_model(Rank& rank, const Workload& workload, const Job& job,
                                         const Plan& plan, const Progress& progress,
                                         const EvaluationOptions& options,
                                         std::optional<Confusion>& confusion);

/// Scores the model as it was loaded, where the task wants that and the plan's progress lacks it.
/// If it is interrupted, the next launch does the rest.
void score_base_model(Rank& rank, const Workload& workload, const Job& job, Plan& plan,
                      const std::function<bool()>& interrupted);

}  // namespace lockstep

#pragma once

#include "lockstep/report/detail/mlflow_tracker.h"
#include "lockstep/training/rank.h"
#include "lockstep/training/run_folder.h"

namespace lockstep {

/// The job's `run_name`, or else the name of its folder.
std::string name_of_run(const Job& job, const fs::path& folder);

/// For a folder that is open or finished, and outlives the result. Null unless this rank has the
/// folder, and the job reports to MLflow.
std::unique_ptr<MlflowTracker> start_tracking(const Rank& rank, const Job& job,
                                              const RunFolder* folder);

}  // namespace lockstep

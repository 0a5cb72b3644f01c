#pragma once

#include <string>

#include "lockstep/optim/schedule.h"
#include "lockstep/training/progress.h"
#include "lockstep/training/workload.h"

namespace lockstep {

/// Everything that is decided before step 1, the same on every rank.
struct Plan {
  std::filesystem::path output_dir;
  /// Empty for a run from the start.
  std::filesystem::path resume_from;
  Progress progress;
  std::int64_t global_batch_size;
  Schedule schedule;
  /// In steps; 0 for never.
  std::int64_t eval_interval, save_interval;
  bool evaluates;
  /// Selects the best model.
  std::string metric;
  bool greater_is_better;
  bool saves_in_background;
  /// As it was printed.
  std::string description;
  /// What fits in memory. 0 leaves it to the job.
  std::int64_t eval_batch_size = 0;
};

/// Checks the job's evaluation keys against the task and the data, and returns the metric that
/// selects the best model. Throws InputError.
std::string choose_metric(const Job& job, const Workload& workload);

/// `global_batch_size` is 0 where it follows from the rank count.
Plan make_plan(const Rank& rank, const Job& job, const Workload& workload,
               std::int64_t global_batch_size);

/// What will happen, in lines for the user. All ranks call it.
std::string describe_plan(const Plan& plan, const Rank& rank, const Job& job,
                          const Workload& workload);

}  // namespace lockstep

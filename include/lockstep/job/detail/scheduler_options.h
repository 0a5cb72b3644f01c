#pragma once

#include <map>
#include <optional>
#include <string>

#include "lockstep/job/job.h"

namespace lockstep {

/// Whether the learning rate follows the evaluations instead of the step.
inline bool follows_metric(Scheduler scheduler) {
  return scheduler == Scheduler::kReduceLrOnPlateau || scheduler == Scheduler::kGreedy;
}

/// `lr_scheduler_kwargs`, with the scheduler's defaults filled in.
class SchedulerOptions {
 public:
  /// Throws InputError for an option that is unknown, missing or out of range.
  explicit SchedulerOptions(const ScheduleSettings& settings);

  /// Empty for an option that is unset, or that this scheduler lacks.
  [[nodiscard]] std::optional<double> number(const std::string& name) const;
  [[nodiscard]] std::string word(const std::string& name) const;

 private:
  void check_together(const ScheduleSettings& settings) const;

  std::map<std::string, std::string> values_;
};

}  // namespace lockstep

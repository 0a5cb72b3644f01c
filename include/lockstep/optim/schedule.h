#pragma once

#include <cstdint>

#include "lockstep/job/detail/scheduler_options.h"
#include "lockstep/job/job.h"

namespace lockstep {

/// The number of steps and the learning rate schedule, computed as Trainer does.
class Schedule {
 public:
  Schedule(const ScheduleSettings& settings, std::int64_t steps_per_epoch);

  [[nodiscard]] std::int64_t steps() const { return steps_; }
  [[nodiscard]] std::int64_t steps_per_epoch() const { return steps_per_epoch_; }
  [[nodiscard]] std::int64_t warmup_steps() const { return warmup_steps_; }
  /// `step` counts from 0. For a scheduler that follows a metric, it is the rate to start with.
  [[nodiscard]] double learning_rate(std::int64_t step) const;
  /// Converts a setting to steps. A value below 1 is a fraction of all steps, rounded up.
  [[nodiscard]] std::int64_t in_steps(double value) const;

 private:
  ScheduleSettings settings_;
  SchedulerOptions options_;
  std::int64_t steps_per_epoch_, steps_, warmup_steps_;
};

}  // namespace lockstep

#pragma once

#include <cstdint>

#include "lockstep/job/job.h"

namespace lockstep {

/// How long a run is, and its learning rate at each step, as Trainer has them.
class Schedule {
 public:
  Schedule(const ScheduleSettings& settings, std::int64_t steps_per_epoch);

  [[nodiscard]] std::int64_t steps() const { return steps_; }
  [[nodiscard]] std::int64_t steps_per_epoch() const { return steps_per_epoch_; }
  [[nodiscard]] std::int64_t warmup_steps() const { return warmup_steps_; }
  /// `step` counts from 0.
  [[nodiscard]] double learning_rate(std::int64_t step) const;
  /// A number of steps, where a value below 1 is a share of all steps, rounded up.
  [[nodiscard]] std::int64_t in_steps(double value) const;

 private:
  ScheduleSettings settings_;
  std::int64_t steps_per_epoch_, steps_, warmup_steps_;
};

}  // namespace lockstep

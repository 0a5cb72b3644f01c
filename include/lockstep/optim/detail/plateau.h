#pragma once

#include <deque>

#include "lockstep/job/detail/scheduler_options.h"

namespace lockstep {

/// The learning rate of `reduce_lr_on_plateau`, which falls when the metric stalls, and of
/// `greedy`, which also rises while the metric improves.
class PlateauScheduler {
 public:
  /// `greater_is_better` is the default of the option `mode`.
  PlateauScheduler(const ScheduleSettings& settings, bool greater_is_better);

  /// Takes an evaluation's metric.
  void observe(double metric);
  [[nodiscard]] double learning_rate() const { return state_.rate; }

 private:
  struct State {
    double rate, best;
    /// Evaluations in a row that were better or not, and those still to sit out after a change.
    double better = 0, stalled = 0, resting = 0;
    /// How often the rate could fall no further.
    double at_floor = 0;
    std::deque<double> recent;
  };

  [[nodiscard]] double option(const char* name) const { return options_.number(name).value(); }
  double smoothed(double metric);
  [[nodiscard]] bool improves(double metric) const;
  void lower();
  void raise();

  SchedulerOptions options_;
  bool greedy_, maximizes_;
  State initial_, state_;
};

}  // namespace lockstep

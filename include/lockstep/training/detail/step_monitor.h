#pragma once

#include <deque>
#include <optional>

#include "lockstep/base/stopwatch.h"
#include "lockstep/optim/schedule.h"
#include "lockstep/report/metrics_log.h"
#include "lockstep/training/progress.h"
#include "lockstep/training/stepper.h"
#include "lockstep/training/stragglers.h"

namespace lockstep {

/// Reads each step's loss, gradient norm and timing, updates the progress, and logs them. On a GPU
/// it reads one step late, so that the device always has work queued.
class StepMonitor {
 public:
  /// `log` is null on all ranks but the first.
  StepMonitor(Rank& rank, const Stepper& stepper, const Schedule& schedule,
              const OutputSettings& output, Progress& progress, MetricsLog* log);

  /// Throws after too many steps in a row that were not finite.
  void add(QueuedStep step);
  /// Waits for the queued steps, which brings the progress up to date.
  void drain();
  /// Leaves the time since the last step, spent evaluating or saving, out of the speeds.
  void resume_timing() { last_end_ = Marker(rank_->device()); }
  [[nodiscard]] double last_step_seconds() const { return last_step_seconds_; }
  /// Counts an evaluation or a save.
  void add_pause(Phase phase, double seconds) { spent_[phase] += seconds; }
  /// By this rank, since the process began.
  [[nodiscard]] const PhaseSeconds& spent() const { return spent_; }

 private:
  void read_oldest();
  void note_skipped(std::int64_t step, const StepOutcome& outcome);
  void log_row(const QueuedStep& step, const StepOutcome& outcome);
  void add_profile(Figures& figures);
  void watch_for_stragglers(const QueuedStep& step, const StepOutcome& outcome);

  Rank* rank_;
  const Stepper* stepper_;
  const Schedule* schedule_;
  std::int64_t logging_steps_;
  bool profiles_;
  Progress* progress_;
  MetricsLog* log_;
  std::deque<QueuedStep> queued_;
  /// Steps are timed from end to end by the device's clock, as the host reads them late.
  Marker last_end_{rank_->device()};
  double last_step_seconds_ = 0;
  /// Of all ranks since the last logged row, and of this rank since the last straggler check.
  RankPace since_row_, own_pace_;
  PhaseSeconds spent_{}, spent_at_row_{};
  double steps_since_row_ = 0, own_flops_since_row_ = 0;
  StragglerFinder stragglers_;
};

}  // namespace lockstep

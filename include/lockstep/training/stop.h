#pragma once

#include <optional>
#include <string>

#include "lockstep/base/environment.h"
#include "lockstep/base/stopwatch.h"

namespace lockstep {

/// From now on that signal asks for a checkpoint and an exit. A second SIGINT kills.
void catch_stop_signal(int number);
/// The same for every signal with which a terminal, a scheduler or a limit ends a job.
void catch_stop_signals();

/// Whether this rank has a reason to stop the job early.
class StopWatcher {
 public:
  StopWatcher(std::optional<double> max_minutes, const Environment& environment,
              Stopwatch since_start);

  /// Counts `max_minutes` only from now on, so that even the shortest run trains a step.
  void note_progress() { made_progress_ = true; }
  /// Empty when there is none. `seconds_needed` is what another step and a save would take.
  [[nodiscard]] std::string reason(double seconds_needed) const;

 private:
  std::optional<double> max_minutes_;
  std::optional<std::int64_t> slurm_end_;
  Stopwatch since_start_;
  bool made_progress_ = false;
};

}  // namespace lockstep

#pragma once

#include <optional>

#include "lockstep/base/stopwatch.h"
#include "lockstep/report/run_report.h"
#include "lockstep/training/phase_clock.h"
#include "lockstep/training/plan.h"

namespace lockstep {

/// Writes `report.html` and `summary.json`. All ranks call each member together, and rank 0 writes.
class Reporter {
 public:
  /// Made just before the first step.
  Reporter(const Rank& rank, const Job& job, const Plan& plan);

  /// A failed write is a warning, as the run does not depend on the page. Of many updates in quick
  /// succession, only some are written.
  void update(const Progress& progress, const PhaseSeconds& spent);
  /// Adds the saved model's confusion matrix to what `finish` writes.
  void show(std::optional<Confusion> confusion) { report_.confusion = std::move(confusion); }
  /// A run without final metrics has stopped early.
  void finish(const Progress& progress, const PhaseSeconds& spent,
              const std::optional<Metrics>& final_metrics);

 private:
  bool page_is_due();
  void write_summary(const Progress& progress, const std::optional<Metrics>& final_metrics) const;

  const Rank* rank_;
  const Plan* plan_;
  RunReport report_;
  double first_step_unix_time_;
  std::int64_t updates_ = 0, updates_written_ = 0;
  Stopwatch since_page_;
};

}  // namespace lockstep

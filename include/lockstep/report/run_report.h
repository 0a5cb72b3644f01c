#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/base/detail/confusion.h"
#include "lockstep/report/metrics_log.h"

namespace lockstep {

/// One rank's time breakdown.
struct RankTime {
  /// Its host, device and threads.
  std::string place;
  /// By activity. Every rank has the same names in the same order.
  Figures seconds;
};

/// What `report.html` shows besides the rows of the logs.
struct RunReport {
  std::string title;
  /// "running", "stopped" or "finished".
  std::string status;
  std::int64_t step = 0, total_steps = 0;
  /// `metric_for_best_model`, without the `eval_` prefix.
  std::string metric;
  std::optional<std::int64_t> best_step;
  /// The saved model's metrics, such as `test_spearman`; empty until the run ends.
  Figures final_metrics;
  std::vector<RankTime> ranks;
  std::vector<std::string> warnings;
  std::string plan, job_yaml;
  /// Those of `final_metrics` that the model had before training.
  std::map<std::string, double> base_metrics;
  std::optional<Confusion> confusion;
};

/// Returns one self-contained HTML page. A missing log file counts as empty.
std::string render_report(const RunReport& report, const fs::path& metrics_file,
                          const fs::path& samples_file);

}  // namespace lockstep

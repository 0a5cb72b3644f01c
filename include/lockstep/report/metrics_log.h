#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "lockstep/report/append_log.h"

namespace lockstep {

/// The file of generated samples, beside the metrics file. A row has `step`, `prompt` and `text`.
inline constexpr const char* kSamplesFile = "samples.jsonl";

/// Metric names and values, in display order.
using Figures = std::vector<std::pair<std::string, double>>;

/// Where a run starts or resumes. Later rows describe work that was lost, and are dropped.
struct LogPosition {
  std::int64_t step = 0;
  /// Whether this step's evaluation, if it has one, is done.
  bool evaluated = false;
};

/// `metrics.jsonl`, the samples, and TensorBoard's event file where a folder for it is given.
class MetricsLog {
 public:
  MetricsLog(const fs::path& file, const std::optional<fs::path>& events_folder, LogPosition start);

  void add_training(std::int64_t step, const Figures& figures);
  /// The names lack the `eval_` prefix.
  void add_evaluation(std::int64_t step, const Figures& figures);
  /// Part of this step's evaluation. `text` is the generated continuation.
  void add_sample(std::int64_t step, const std::string& prompt, const std::string& text);
  void sync();

 private:
  void add(std::int64_t step, const Figures& figures, const std::string& key_prefix,
           const std::string& tag_prefix);

  AppendLog rows_;
  std::optional<AppendLog> events_;
  fs::path samples_file_;
  /// Opened by the first sample.
  std::optional<AppendLog> samples_;
};

}  // namespace lockstep

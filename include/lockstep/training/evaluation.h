#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "lockstep/training/workload.h"

namespace lockstep {

struct EvaluationOptions {
  std::int64_t batch_size = 8;
  /// Otherwise rank 0 works alone. The batches, and so the metrics, are the same either way.
  bool on_all_ranks = false;
  /// Called on every rank between batches. True on any rank interrupts the evaluation.
  std::function<bool()> interrupted = [] { return false; };
  /// Optional. If a batch fails on any rank, all ranks call it before that rank throws.
  std::function<void()> before_failing;
};

/// The task's predictions in the dataset's order, on all ranks; empty if it was interrupted.
std::optional<std::vector<float>> predict(Rank& rank, const Workload& workload,
                                          const Dataset& dataset, const EvaluationOptions& options);

/// Rank 0's metrics, on all ranks; empty if it was interrupted.
std::optional<Metrics> evaluate(Rank& rank, const Workload& workload, const Dataset& dataset,
                                const EvaluationOptions& options);

/// Those of these predictions.
Metrics agreed_metrics(Rank& rank, const Workload& workload, const Dataset& dataset,
                       std::span<const float> predictions);

/// As in "loss 3.2011, perplexity 24.56".
std::string describe(const Metrics& metrics);

}  // namespace lockstep

#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "lockstep/training/workload.h"

namespace lockstep {

struct EvaluationOptions {
  std::int64_t batch_size = 8;
  /// Otherwise rank 0 works alone. The batches, and so the figures, are the same either way.
  bool on_all_ranks = false;
  /// Asked on every rank between batches; one yes cuts the evaluation short.
  std::function<bool()> interrupted = [] { return false; };
};

/// The task's predictions in the dataset's order, on all ranks; empty if it was cut short.
std::optional<std::vector<float>> predict(Rank& rank, const Workload& workload,
                                          const Dataset& dataset, const EvaluationOptions& options);

/// Rank 0's figures, on all ranks; empty if it was cut short.
std::optional<Metrics> evaluate(Rank& rank, const Workload& workload, const Dataset& dataset,
                                const EvaluationOptions& options);

/// As in "loss 3.2011, perplexity 24.56".
std::string describe(const Metrics& metrics);

}  // namespace lockstep

#pragma once

#include <cstdint>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

namespace lockstep {

struct Evaluated {
  std::int64_t step = 0;
  std::map<std::string, double> metrics;
  /// Of the file with the trained weights, once they are saved.
  std::string checksum;
};

/// A run's progress. With the weights and the optimizer's state, it is all that resuming
/// needs: the order of examples and the dropout masks follow from the step.
struct Progress {
  std::int64_t step = 0, examples_seen = 0, tokens_seen = 0;
  std::int64_t skipped_steps = 0, failures_in_a_row = 0;
  double training_seconds = 0;
  /// The losses since the last logged row.
  double unlogged_loss = 0;
  std::int64_t unlogged_steps = 0;

  std::optional<Evaluated> latest, best;
  std::int64_t evaluations_since_best = 0;
  /// How often the ranks have compared their weights and agreed.
  std::int64_t weight_checks = 0;
  /// Every evaluation's metric, for a scheduler that follows it.
  std::vector<double> scheduler_metrics;
  /// The next step's rate, where the run was just extended.
  std::optional<double> carried_learning_rate;
  /// As `unlogged_loss`, for each of the task's figures.
  std::map<std::string, double> unlogged_figures;
  /// The starting model's, as in `eval_map`, and the fingerprint of the test data among them.
  std::map<std::string, double> base_scores;
  std::string base_test_data;

  [[nodiscard]] bool evaluated_now() const { return latest && latest->step == step; }
  [[nodiscard]] bool best_is_now() const { return best && best->step == step; }
};

void to_json(nlohmann::json& json, const Progress& progress);
void from_json(const nlohmann::json& json, Progress& progress);

}  // namespace lockstep

#include "lockstep/training/plan.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "lockstep/base/error.h"
#include "lockstep/base/memory.h"
#include "lockstep/base/rounding.h"
#include "lockstep/tasks/detail/registry.h"
#include "lockstep/training/memory_estimate.h"
#include "lockstep/training/model_tensors.h"
#include "resources.h"

namespace lockstep {
namespace {

std::int64_t interval(Strategy strategy, double steps, const Schedule& schedule) {
  if (strategy == Strategy::kNo || strategy == Strategy::kBest) return 0;
  return strategy == Strategy::kEpoch ? schedule.steps_per_epoch() : schedule.in_steps(steps);
}

bool is_greater_better(const Job& job, const std::string& metric) {
  const std::vector<MetricRule>& rules = find_task(job).rules.metrics;
  const auto rule = std::ranges::find(rules, metric, &MetricRule::name);
  return rule == rules.end() || rule->greater_is_better;
}

/// Whether rank 0's host has room for a copy of all that is saved, with plenty to spare.
bool has_room_for_snapshot(const Rank& rank, const Job& job, const Workload& workload) {
  // A model that is sharded is too large for that.
  if (job.hardware.shard_model.value_or(false)) return false;
  const Model& model = *workload.model;
  const MemoryEstimate whole = estimate_memory(model, job, 1, 0);
  std::int64_t needed = 2 * (stored_bytes(model_tensors(workload).merged) + whole.optimizer);
  if (rank.device().is_cpu()) {
    const std::int64_t tokens =
        job.batch.per_device_train_batch_size * workload.corpus.train->totals().longest;
    needed += std::ssize(rank.world().node_ranks()) *
              estimate_memory(model, job, rank.world().size(), tokens).total();
  }
  return rank.world().any(rank.world().is_root() && available_memory_bytes() > needed ? 1 : 0) != 0;
}

}  // namespace

std::string choose_metric(const Job& job, const Workload& workload) {
  const EvaluationSettings& settings = job.evaluation;
  if (settings.early_stopping_patience && !workload.corpus.validation) {
    throw InputError(
        "early_stopping_patience needs validation data: set validation_file or "
        "validation_split_percentage");
  }
  if (follows_metric(job.schedule.lr_scheduler_type) && !workload.corpus.validation)
    throw InputError(
        "this lr_scheduler_type needs validation data: set validation_file or "
        "validation_split_percentage");
  const std::vector<std::string> names = workload.task->metric_names();
  if (settings.metric_for_best_model.empty()) return names.front();
  if (std::ranges::find(names, settings.metric_for_best_model) == names.end()) {
    throw InputError(
        "metric_for_best_model: {} is not available; choose one of {}{}",
        settings.metric_for_best_model, fmt::join(names, ", "),
        names.front() == "spearman" ? ". Ranking labelled pairs needs group_column" : "");
  }
  return settings.metric_for_best_model;
}

Plan make_plan(const Rank& rank, const Job& job, const Workload& workload,
               std::int64_t global_batch_size) {
  constexpr double kDefaultSaveSteps = 500;
  if (global_batch_size == 0)
    global_batch_size = lockstep::global_batch_size(job, rank.world().size());
  const Schedule schedule(job.schedule,
                          divide_up(workload.corpus.train->size(), global_batch_size));
  const EvaluationSettings& evaluation = job.evaluation;
  const std::string metric = choose_metric(job, workload);
  const bool evaluates = evaluation.evaluates() && workload.corpus.validation;
  const bool has_room = has_room_for_snapshot(rank, job, workload);
  return {
      .global_batch_size = global_batch_size,
      .schedule = schedule,
      .eval_interval = interval(evaluation.eval_strategy,
                                evaluation.eval_steps.value_or(job.output.logging_steps), schedule),
      .save_interval = interval(job.output.save_strategy,
                                job.output.save_steps.value_or(kDefaultSaveSteps), schedule),
      .evaluates = evaluates,
      .metric = metric,
      .greater_is_better = evaluation.greater_is_better.value_or(is_greater_better(job, metric)),
      .saves_in_background = job.output.save_in_background.value_or(has_room),
      .eval_batch_size =
          fit_eval_batch_size(workload.model->architecture, job, DataSize::of(job, workload.corpus),
                              devices_of(rank, job, workload))};
}

}  // namespace lockstep

#include "lockstep/training/summary.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "lockstep/training/run_folder.h"
#include "lockstep/training/tensor_stream.h"

namespace lockstep {
namespace {

constexpr int kSummaryFormat = 1;

/// Examples spread evenly over a dataset, whose first rows alone may be all of one kind.
class SpreadSample final : public Dataset {
 public:
  SpreadSample(const Dataset& whole, std::int64_t most)
      : whole_(&whole), size_(std::min(most, whole.size())) {}

  [[nodiscard]] std::int64_t size() const override { return size_; }
  [[nodiscard]] Example at(std::int64_t index) const override {
    // Runs of neighbours, so that a query keeps most of its candidates.
    constexpr std::int64_t kRun = 100;
    const std::int64_t runs = (size_ + kRun - 1) / kRun;
    return whole_->at(index + ((index / kRun) * ((whole_->size() - size_) / runs)));
  }
  [[nodiscard]] DatasetTotals totals() const override {
    DatasetTotals totals = whole_->totals();
    totals.tokens = totals.tokens / whole_->size() * size_;
    return totals;
  }

 private:
  const Dataset* whole_;
  std::int64_t size_;
};

}  // namespace

std::optional<Metrics> score_saved_model(Rank& rank, const Workload& workload, const Job& job,
                                         const Plan& plan, const Progress& progress,
                                         const EvaluationOptions& options) {
  const bool is_earlier =
      job.evaluation.load_best_model_at_end && progress.best && !progress.best_is_now();
  if (is_earlier) {
    restore_tensors(rank.world(), weight_tensors(workload.model->parameters),
                    plan.output_dir / kWeightsFile);
    workload.model->parameters.refresh_operands();
  }
  Metrics all;
  const auto add = [&](const std::string& prefix, const std::optional<Metrics>& metrics) {
    if (!metrics) return false;
    spdlog::info("The saved model's {} scores: {}", prefix, describe(*metrics));
    for (const auto& [name, value] : *metrics) all[fmt::format("{}_{}", prefix, name)] = value;
    return true;
  };
  const Corpus& corpus = workload.corpus;
  if (plan.evaluates) add("eval", (is_earlier ? progress.best : progress.latest)->metrics);
  if (corpus.test && !add("test", evaluate(rank, workload, *corpus.test, options)))
    return std::nullopt;
  if (const std::int64_t most = job.evaluation.max_train_score_samples;
      job.task == TaskKind::kCrossEncoder && most > 0) {
    if (!add("train", evaluate(rank, workload, SpreadSample(*corpus.train, most), options)))
      return std::nullopt;
  }
  return all;
}

void write_summary(const Rank& rank, const Plan& plan, const Progress& progress,
                   const std::optional<Metrics>& final_metrics) {
  const std::int64_t peak_memory = rank.peak_memory_bytes();
  if (!rank.world().is_root()) return;
  using Json = nlohmann::ordered_json;
  Json summary = {
      {"format", kSummaryFormat},
      {"status", final_metrics ? "finished" : "stopped"},
      {"steps", progress.step},
      {"stopped_early", final_metrics && progress.step < plan.schedule.steps()},
      {"skipped_steps", progress.skipped_steps},
      {"ranks", rank.world().size()},
      {"device", rank.gpu() != nullptr ? "cuda" : "cpu"},
      {"global_batch_size", plan.global_batch_size},
      {"examples_seen", progress.examples_seen},
      {"tokens_seen", progress.tokens_seen},
      {"metric_for_best_model", plan.metric},
      {"best_step", progress.best ? Json(progress.best->step) : Json()},
      {"best_metric", progress.best ? Json(progress.best->metrics.at(plan.metric)) : Json()},
      {"training_seconds", progress.training_seconds},
      {"tokens_per_second", static_cast<double>(progress.tokens_seen) / progress.training_seconds},
      {"peak_memory_mb", std::ldexp(static_cast<double>(peak_memory), -20)},
      {"weight_checks", progress.weight_checks},
      {"ranks_agreed", progress.weight_checks > 0}};
  for (const auto& [name, value] : final_metrics.value_or(Metrics())) summary[name] = value;
  with_retries(kSummaryFile, rank.world().heartbeat(),
               [&] { write_atomically(plan.output_dir / kSummaryFile, summary.dump(2) + "\n"); });
}

}  // namespace lockstep

#include "lockstep/training/final_scores.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "lockstep/base/rounding.h"
#include "lockstep/tasks/detail/registry.h"
#include "lockstep/training/model_tensors.h"

namespace lockstep {
namespace {

/// Examples spread evenly over a dataset, whose first rows alone may be all of one kind.
class SpreadSample final : public Dataset {
 public:
  SpreadSample(const Dataset& whole, std::int64_t most)
      : whole_(&whole), size_(std::min(most, whole.size())) {}

  [[nodiscard]] std::int64_t size() const override { return size_; }
  [[nodiscard]] Example at(std::int64_t index) const override {
    // Runs of neighbours, so that a query keeps most of its candidates.
    constexpr std::int64_t kRun = 100;
    const std::int64_t runs = divide_up(size_, kRun);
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

/// Those that have that prefix, without it.
Metrics scores_on(const std::string& prefix, const Metrics& all) {
  Metrics own;
  for (const auto& [name, value] : all) {
    if (name.starts_with(prefix + "_")) own[name.substr(prefix.size() + 1)] = value;
  }
  return own;
}

}  // namespace

void score_base_model(Rank& rank, const Workload& workload, const Job& job, Plan& plan,
                      const std::function<bool()>& interrupted) {
  Progress& progress = plan.progress;
  const Corpus& corpus = workload.corpus;
  // The test data is no part of a job's identity, so it may change on resume.
  const std::string test_data = corpus.test ? corpus.fingerprints.at("test_file") : "";
  if (std::exchange(progress.base_test_data, test_data) != test_data)
    std::erase_if(progress.base_scores,
                  [](const auto& one) { return one.first.starts_with("test_"); });
  if (!find_task(job).scores_base_model || !job.evaluation.score_base_model ||
      !workload.source.weights)
    return;
  for (const auto& [prefix, dataset] :
       {std::pair{"eval", plan.evaluates ? corpus.validation : nullptr}, {"test", corpus.test}}) {
    if (!dataset || !scores_on(prefix, progress.base_scores).empty()) continue;
    const auto metrics = evaluate(rank, workload, *dataset,
                                  {plan.eval_batch_size, /*on_all_ranks=*/true, interrupted});
    if (!metrics) return;
    spdlog::info("The base model's {} scores{}: {}", prefix,
                 workload.source.new_head ? ", with its untrained head" : "", describe(*metrics));
    for (const auto& [name, value] : *metrics)
      progress.base_scores[fmt::format("{}_{}", prefix, name)] = value;
  }
}

std::optional<Metrics> score_saved_model(Rank& rank, const Workload& workload, const Job& job,
                                         const Plan& plan, const Progress& progress,
                                         const EvaluationOptions& options) {
  std::optional<Confusion> unused;
  return score_saved_model(rank, workload, job, plan, progress, options, unused);
}

std::optional<Metrics> score_saved_model(Rank& rank, const Workload& workload, const Job& job,
                                         const Plan& plan, const Progress& progress,
                                         const EvaluationOptions& options,
                                         std::optional<Confusion>& confusion) {
  const bool is_earlier =
      job.evaluation.load_best_model_at_end && progress.best && !progress.best_is_now();
  // Under LoRA the scores are the adapter's, which is saved in fp32.
  const bool rounded =
      job.output.save_dtype != SaveDtype::kFloat32 && !workload.model->architecture.lora;
  if (is_earlier || rounded) restore_model(rank.world(), workload, plan.output_dir);
  Metrics all;
  const auto add = [&](const std::string& prefix, const std::optional<Metrics>& metrics) {
    if (!metrics) return false;
    spdlog::info("The saved model's {} scores: {}", prefix, describe(*metrics));
    if (const Metrics base = scores_on(prefix, progress.base_scores); !base.empty())
      spdlog::info(" The base model's {} scores: {}", prefix, describe(base));
    for (const auto& [name, value] : *metrics) all[fmt::format("{}_{}", prefix, name)] = value;
    return true;
  };
  const Corpus& corpus = workload.corpus;
  const auto score_and_count = [&](const Dataset& dataset,
                                   const char* name) -> std::optional<Metrics> {
    const auto predictions = predict(rank, workload, dataset, options);
    if (!predictions) return std::nullopt;
    confusion = workload.task->confusion(dataset, *predictions);
    if (confusion) confusion->data = name;
    return agreed_metrics(rank, workload, dataset, *predictions);
  };
  // The evaluations have kept their metrics, but no predictions.
  const bool counts_on_validation = !corpus.test && workload.model->architecture.labels > 1;
  if (plan.evaluates && !add("eval", rounded || counts_on_validation
                                         ? score_and_count(*corpus.validation, "validation")
                                         : (is_earlier ? progress.best : progress.latest)->metrics))
    return std::nullopt;
  if (corpus.test && !add("test", score_and_count(*corpus.test, "test"))) return std::nullopt;
  if (const std::int64_t most = job.evaluation.max_train_score_samples;
      find_task(job).scores_training_data && most > 0) {
    if (!add("train", evaluate(rank, workload, SpreadSample(*corpus.train, most), options)))
      return std::nullopt;
  }
  return all;
}

}  // namespace lockstep

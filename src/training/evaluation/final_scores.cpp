#include "lockstep/training/final_scores.h"

#include <spdlog/spdlog.h>

#include <algorithm>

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

}  // namespace

std::optional<Metrics> score_saved_model(Rank& rank, const Workload& workload, const Job& job,
                                         const Plan& plan, const Progress& progress,
                                         const EvaluationOptions& options) {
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
    for (const auto& [name, value] : *metrics) all[fmt::format("{}_{}", prefix, name)] = value;
    return true;
  };
  const Corpus& corpus = workload.corpus;
  if (plan.evaluates &&
      !add("eval", rounded ? evaluate(rank, workload, *corpus.validation, options)
                           : (is_earlier ? progress.best : progress.latest)->metrics))
    return std::nullopt;
  if (corpus.test && !add("test", evaluate(rank, workload, *corpus.test, options)))
    return std::nullopt;
  if (const std::int64_t most = job.evaluation.max_train_score_samples;
      find_task(job).scores_training_data && most > 0) {
    if (!add("train", evaluate(rank, workload, SpreadSample(*corpus.train, most), options)))
      return std::nullopt;
  }
  return all;
}

}  // namespace lockstep

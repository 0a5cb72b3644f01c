#include <spdlog/spdlog.h>

#include "commands.h"
#include "lockstep/base/error.h"
#include "lockstep/base/hash.h"
#include "lockstep/base/rounding.h"
#include "lockstep/data/detail/loading.h"
#include "lockstep/tasks/detail/registry.h"
#include "lockstep/training/detail/memory_advice.h"
#include "lockstep/training/evaluation.h"
#include "score_output.h"

namespace lockstep {
namespace {

std::string fingerprint_of(const Dataset& examples) {
  Hasher hasher;
  for (std::int64_t i = 0; i < examples.size(); ++i) {
    for (const Sequence& sequence : sequences_of(examples.at(i)))
      hasher.add(std::as_bytes(sequence.tokens));
  }
  return hasher.hex();
}

class Slice final : public Dataset {
 public:
  Slice(const Dataset& whole, std::int64_t first, std::int64_t most)
      : whole_(&whole), first_(first), size_(std::min(most, whole.size() - first)) {}

  [[nodiscard]] std::int64_t size() const override { return size_; }
  [[nodiscard]] Example at(std::int64_t index) const override { return whole_->at(first_ + index); }
  [[nodiscard]] DatasetTotals totals() const override {
    return {.tokens = whole_->totals().tokens / whole_->size() * size_};
  }

 private:
  const Dataset* whole_;
  std::int64_t first_, size_;
};

/// Each example's prediction in turn. The ranks share them out a round at a time, so all of them
/// have to ask for each.
class PredictionStream {
 public:
  PredictionStream(Rank& rank, const Workload& workload, const Dataset& examples,
                   std::int64_t batch_size)
      : rank_(&rank), workload_(&workload), examples_(&examples), batch_size_(batch_size) {}

  std::span<const float> next() {
    if (taken_ == round_.size()) predict_round();
    return std::span(round_).subspan(std::exchange(taken_, taken_ + width_), width_);
  }

 private:
  void predict_round() {
    const std::int64_t batches = divide_up(rank_->device().is_cpu() ? 128 : 4096, batch_size_);
    const Slice slice(*examples_, predicted_, batches * batch_size_ * rank_->world().size());
    round_ = predict(*rank_, *workload_, slice, {batch_size_, /*on_all_ranks=*/true}).value();
    predicted_ += slice.size();
    width_ = round_.size() / slice.size();
    taken_ = 0;
  }

  Rank* rank_;
  const Workload* workload_;
  const Dataset* examples_;
  std::int64_t batch_size_, predicted_ = 0;
  std::vector<float> round_;
  std::size_t width_ = 0, taken_ = 0;
};

}  // namespace

int run_score(Rank& rank, Invocation invocation) {
  Job& job = invocation.job;
  Workload workload =
      open_workload(rank, job, Purpose::kInference, !invocation.given.contains("task"));
  if (find_task(job).scoring_layout == nullptr)
    throw InputError("{} has no trained head to score with; train it first",
                     job.model.model_name_or_path);
  if (const std::int64_t labels = workload.source.architecture.labels;
      job.generation.top_k > 0 && labels > 1)
    throw InputError("top_k ranks by one score, but the model has {} classes", labels);
  const Task& task = *workload.task;
  const auto [examples, warnings] =
      data::load_input_file(job.input_file, job.data, find_task(job).scoring_layout(job),
                            workload.source.tokenizer, corpus_options(rank, job, task));
  for (const std::string& warning : warnings) spdlog::warn(warning);
  require_same_files(rank.world(), fingerprint_of(*examples), "data in input_file");
  std::optional<ScoreOutput> output;
  if (rank.world().is_root()) output.emplace(rank.world(), job, task, examples->size());
  load_model(workload, rank, job);

  PredictionStream predictions(rank, workload, *examples, job.batch.per_device_eval_batch_size);
  with_memory_advice(MemoryUse::kEvaluation, job, memory_facts(rank, workload), [&] {
    if (output) return output->print([&] { return predictions.next(); });
    for (std::int64_t i = 0; i < examples->size(); ++i) predictions.next();
  });
  return kExitDone;
}

}  // namespace lockstep

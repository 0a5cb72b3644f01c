#include "lockstep/training/detail/reference.h"

#include <ATen/ops/empty.h>
#include <spdlog/spdlog.h>

#include "../checkpoint/checkpoint_record.h"
#include "../output/run_record.h"
#include "lockstep/base/error.h"
#include "lockstep/base/rounding.h"
#include "lockstep/models/lora.h"
#include "lockstep/report/format.h"
#include "lockstep/tasks/detail/registry.h"
#include "lockstep/training/detail/memory_advice.h"
#include "lockstep/training/evaluation.h"
#include "lockstep/training/tensor_stream.h"

namespace lockstep {
namespace {

class LabelledPairs final : public Dataset {
 public:
  /// `labels` is [examples, 2], on the host.
  LabelledPairs(std::shared_ptr<const Dataset> pairs, at::Tensor labels)
      : pairs_(std::move(pairs)), labels_(std::move(labels)) {}

  [[nodiscard]] std::int64_t size() const override { return pairs_->size(); }
  [[nodiscard]] DatasetTotals totals() const override { return pairs_->totals(); }
  [[nodiscard]] std::vector<MixedSource> mixture() const override { return pairs_->mixture(); }
  [[nodiscard]] Example at(std::int64_t index) const override {
    Example pair = pairs_->at(index);
    for (const int i : {0, 1})
      pair.sequences.at(i).label = labels_.const_data_ptr<float>()[(2 * index) + i];
    return pair;
  }

 private:
  std::shared_ptr<const Dataset> pairs_;
  at::Tensor labels_;
};

bool is_in_checkpoint(World& world, const TensorInfo& wanted, const fs::path& checkpoint) {
  bool is_there = false;
  if (world.is_root() && !checkpoint.empty()) {
    const Weights state = Weights::open_safetensors(checkpoint / kOptimizerFile);
    const auto found = state.tensors().find(wanted.name);
    is_there = found != state.tensors().end() && found->second.shape == wanted.shape;
  }
  return world.any(is_there ? 1 : 0) != 0;
}

/// Returns what a checkpoint should keep.
std::vector<StateTensor> label_corpus(Rank& rank, const Workload& reference, Corpus& corpus,
                                      const Job& job, const fs::path& checkpoint) {
  // The test data is no part of a job's identity, so it may change on resume.
  const auto test = corpus.fingerprints.find("test_file");
  const std::string test_name = "test." + (test != corpus.fingerprints.end() ? test->second : "");
  std::vector<StateTensor> state;
  for (const auto& [name, dataset] :
       {std::pair<std::string, decltype(&corpus.train)>{"train", &corpus.train},
        {"validation", &corpus.validation},
        {test_name, &corpus.test}}) {
    if (*dataset == nullptr) continue;
    const Dataset& pairs = **dataset;
    const at::Tensor labels = at::empty({pairs.size(), 2}, at::kFloat);
    const StateTensor& kept = state.emplace_back(replicated("reference_logps." + name, labels));
    if (is_in_checkpoint(rank.world(), kept.info, checkpoint)) {
      restore_tensors(rank.world(), {&kept, 1}, checkpoint / kOptimizerFile);
    } else {
      spdlog::info("Computing the reference model's log-probabilities for {} of the {} data",
                   format_count(pairs.size(), "pair"), name.substr(0, name.find('.')));
      const std::int64_t batch_size = name == "train" ? job.batch.per_device_train_batch_size
                                                      : job.batch.per_device_eval_batch_size;
      with_memory_advice(MemoryUse::kEvaluation, job, memory_facts(rank, reference), [&] {
        std::ranges::copy(
            predict(rank, reference, pairs, {batch_size, /*on_all_ranks=*/true}).value(),
            labels.mutable_data_ptr<float>());
      });
    }
    *dataset = std::make_shared<LabelledPairs>(*dataset, labels);
  }
  return state;
}

/// The keys of the run that a folder is the output or a checkpoint of; empty for another
/// folder.
std::map<std::string, std::string> keys_of_run(const fs::path& folder) {
  for (const fs::path& place : {folder, folder / ".."}) {
    if (!fs::exists(place / kRunFile) && !fs::exists(place / kRecordFile)) continue;
    if (const std::optional<RunRecord> record = read_run_record(place))
      return record->identity.keys;
    const auto read = read_checkpoint_record(place);
    if (const auto* checkpoint = std::get_if<Checkpoint>(&read)) return checkpoint->identity.keys;
  }
  return {};
}

}  // namespace

void label_with_reference(Rank& rank, Workload& workload, Job job, const Plan& plan) {
  if (!find_task(job).needs_reference) return;
  job.batch.per_device_train_batch_size =
      std::min(job.batch.per_device_train_batch_size,
               divide_up(plan.global_batch_size, rank.world().size()));
  job.batch.per_device_eval_batch_size = plan.eval_batch_size;
  workload.task_state = label_corpus(rank, workload, workload.corpus, job, plan.resume_from);
}

void label_with_starting_model(Rank& rank, Workload& workload, const Job& job) {
  if (!find_task(job).needs_reference) return;
  Job start = job;
  std::map<std::string, std::string> keys = keys_of_run(job.model.model_name_or_path);
  if (keys["task"] == task_name(job) && !keys["model_name_or_path"].empty()) {
    start.model.tokenizer_name =
        job.model.tokenizer_name.empty() ? job.model.model_name_or_path : job.model.tokenizer_name;
    start.model.model_name_or_path = keys["model_name_or_path"];
    start.model.model_revision = keys["model_revision"];
    spdlog::info("The reference is {}, which the model's run started from",
                 keys["model_name_or_path"]);
    start.lora.load_in_4bit = keys["load_in_4bit"] == "true";
    std::map<std::string, std::string> own = result_keys(job);
    for (const char* key : {"beta", "loss"}) {
      if (own[key] != keys[key])
        spdlog::warn("{} differs from the run's, and so will the scores; pass its job.yaml", key);
    }
  } else {
    spdlog::warn(
        "the model is not from a DPO run, so it is its own reference, and all rewards are 0");
  }
  Workload reference = open_workload(rank, start, Purpose::kInference);
  if (start.lora.load_in_4bit && !reference.source.adapter) {
    // Only a model with an adapter is held in 4 bits. A new one adds nothing to its output.
    start.lora.lora_rank = 1;
    apply_lora(reference.source, start);
  }
  load_model(reference, rank, start);
  workload.corpus.train = nullptr;
  label_corpus(rank, reference, workload.corpus, job, {});
}

}  // namespace lockstep

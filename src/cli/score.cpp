#include <spdlog/spdlog.h>

#include "commands.h"
#include "lockstep/base/error.h"
#include "lockstep/base/hash.h"
#include "lockstep/data/detail/loading.h"
#include "lockstep/tasks/detail/registry.h"
#include "lockstep/training/detail/memory_advice.h"
#include "lockstep/training/evaluation.h"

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

}  // namespace

int run_score(Rank& rank, Job job) {
  Workload workload = open_workload(rank, job, Purpose::kInference);
  const Task& task = *workload.task;
  const auto [examples, warnings] =
      data::load_input_file(job.input_file, job.data, find_task(job).scoring_layout(job),
                            workload.source.tokenizer, corpus_options(rank, job, task));
  for (const std::string& warning : warnings) spdlog::warn(warning);
  require_same_files(rank.world(), fingerprint_of(*examples), "data in input_file");
  load_model(workload, rank, job);

  const EvaluationOptions options{job.batch.per_device_eval_batch_size, /*on_all_ranks=*/true};
  std::vector<float> predictions;
  with_memory_advice(MemoryUse::kEvaluation, job, memory_facts(rank, workload),
                     [&] { predictions = predict(rank, workload, *examples, options).value(); });
  for (std::int64_t i = 0; rank.world().is_root() && i < examples->size(); ++i) {
    const std::size_t width = predictions.size() / examples->size();
    print_result(rank.world(), task.score_line(std::span(predictions).subspan(i * width, width)));
    rank.world().beat();
  }
  return kExitDone;
}

}  // namespace lockstep

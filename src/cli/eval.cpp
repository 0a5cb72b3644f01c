#include <nlohmann/json.hpp>

#include "commands.h"
#include "lockstep/base/error.h"
#include "lockstep/tasks/detail/registry.h"
#include "lockstep/training/detail/memory_advice.h"
#include "lockstep/training/detail/reference.h"
#include "lockstep/training/evaluation.h"

namespace lockstep {

int run_eval(Rank& rank, Invocation invocation) {
  Job& job = invocation.job;
  // The training files matter only as the source of a split, or of a classifier's classes and loss.
  if (find_task(job).head != HeadKind::kClassifier && !job.data.validation_file.empty())
    job.data.train_file.clear();
  Workload workload =
      open_workload(rank, job, Purpose::kInference, !invocation.given.contains("task"));
  load_data(workload, rank, job);
  if (!workload.corpus.validation && !workload.corpus.test)
    throw InputError("there is nothing to evaluate: set validation_file");
  label_with_starting_model(rank, workload, job);
  load_model(workload, rank, job);

  const EvaluationOptions options{job.batch.per_device_eval_batch_size, /*on_all_ranks=*/true};
  nlohmann::ordered_json result;
  for (const auto& [prefix, dataset] :
       {std::pair{"eval_", workload.corpus.validation}, {"test_", workload.corpus.test}}) {
    if (!dataset) continue;
    Metrics metrics;
    with_memory_advice(MemoryUse::kEvaluation, job, memory_facts(rank, workload),
                       [&] { metrics = evaluate(rank, workload, *dataset, options).value(); });
    for (const auto& [name, value] : metrics) result[prefix + name] = value;
    result[std::string(prefix) + "samples"] = dataset->size();
  }
  print_result(rank.world(), result.dump());
  return kExitDone;
}

}  // namespace lockstep

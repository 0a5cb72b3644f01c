#include "resources.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <numeric>

#include "lockstep/base/memory.h"
#include "lockstep/report/format.h"
#include "lockstep/tasks/detail/registry.h"
#include "lockstep/training/checkpoint.h"
#include "lockstep/training/detail/memory_advice.h"
#include "lockstep/training/memory_estimate.h"
#include "lockstep/training/model_tensors.h"

namespace lockstep {
namespace {

/// On a CPU, `weights` are loaded already.
std::int64_t memory_per_rank(const Rank& rank, std::int64_t weights) {
  if (rank.gpu() != nullptr) return rank.gpu()->memory_bytes;
  return weights + (available_memory_bytes() / std::ssize(rank.world().node_ranks()));
}

/// For the largest batch of any data that the run scores; 0 if it scores none.
std::int64_t evaluation_bytes(const Job& job, const Workload& workload, bool evaluates,
                              std::int64_t batch_size) {
  const Corpus& corpus = workload.corpus;
  const bool scores_train =
      find_task(job).scores_training_data && job.evaluation.max_train_score_samples > 0;
  std::int64_t tokens = 0;
  for (const Dataset* scored : {evaluates ? corpus.validation.get() : nullptr, corpus.test.get(),
                                scores_train ? corpus.train.get() : nullptr}) {
    if (scored == nullptr) continue;
    const DatasetTotals totals = scored->totals();
    tokens = std::max(tokens, std::min(totals.tokens, batch_size * totals.longest));
  }
  return estimate_evaluation_memory(*workload.model, job, tokens);
}

std::int64_t state_bytes(const MemoryEstimate& estimate) {
  return estimate.total() - estimate.activations;
}

/// How many checkpoints there can be at once, the one that is being written included.
std::int64_t most_checkpoints(const Plan& plan, const Job& job) {
  if (job.output.save_strategy == Strategy::kNo) return 0;
  const std::int64_t steps = plan.schedule.steps();
  const auto before_the_end = [&](std::int64_t interval) {
    return interval > 0 ? (steps - 1) / interval : 0;
  };
  // Timed saves are left out, as the run's duration is not known.
  const std::int64_t written = 1 + before_the_end(plan.save_interval) +
                               before_the_end(plan.eval_interval) -
                               before_the_end(std::lcm(plan.save_interval, plan.eval_interval));
  const std::int64_t limit = job.output.save_total_limit;
  const std::int64_t best_and_newest = plan.evaluates ? 2 : 1;
  return limit > 0 ? std::min(written, std::max(limit, best_and_newest) + 1) : written;
}

/// Empty where the file system does not say.
std::optional<std::int64_t> free_bytes(const fs::path& folder) {
  std::error_code failure;
  fs::path existing = fs::absolute(folder);
  while (!fs::exists(existing, failure) && existing.has_relative_path())
    existing = existing.parent_path();
  const fs::space_info space = fs::space(existing, failure);
  if (failure || space.capacity == 0) return std::nullopt;
  return static_cast<std::int64_t>(std::min<std::uintmax_t>(space.available, INT64_MAX / 2));
}

}  // namespace

std::int64_t fit_eval_batch_size(const Rank& rank, const Job& job, const Workload& workload,
                                 bool evaluates) {
  const MemoryEstimate estimate = estimate_memory(*workload.model, job, rank.world().size(), 0);
  // The rest is for the CUDA context, NCCL and fragmentation.
  const std::int64_t room =
      (memory_per_rank(rank, estimate.weights) / 10 * 9) - state_bytes(estimate);
  const auto fits = [&](std::int64_t size) {
    return evaluation_bytes(job, workload, evaluates, size) <= room;
  };
  std::int64_t size = job.batch.per_device_eval_batch_size;
  // A host may have swap, or be busy only for now, so there it is lowered only if that is enough.
  const bool lowers = rank.gpu() != nullptr || fits(1);
  while (lowers && size > 1 && !fits(size)) size /= 2;
  return static_cast<std::int64_t>(
      std::ranges::min(rank.world().all_gather(static_cast<double>(size))));
}

std::string describe_memory(const Plan& plan, const Rank& rank, const Job& job,
                            const Workload& workload, std::int64_t micro_batch) {
  const MemoryEstimate estimate =
      estimate_memory(*workload.model, job, rank.world().size(),
                      micro_batch * workload.corpus.train->totals().longest);
  Job fitted = job;
  if (plan.eval_batch_size > 0) fitted.batch.per_device_eval_batch_size = plan.eval_batch_size;
  const std::int64_t eval_batch_size = fitted.batch.per_device_eval_batch_size;
  const std::int64_t evaluation = evaluation_bytes(job, workload, plan.evaluates, eval_batch_size);
  if (eval_batch_size < job.batch.per_device_eval_batch_size) {
    spdlog::warn("per_device_eval_batch_size {} may not fit in memory, so evaluation uses {}",
                 job.batch.per_device_eval_batch_size, eval_batch_size);
  }
  const std::int64_t state = state_bytes(estimate);
  const std::int64_t peak = state + std::max(estimate.activations, evaluation);
  if (const std::int64_t room = memory_per_rank(rank, estimate.weights); peak > room) {
    const MemoryUse busiest = estimate.total() > room ? MemoryUse::kStep : MemoryUse::kEvaluation;
    spdlog::warn("each rank may need {}{}, and has {}. {}", format_bytes(peak),
                 busiest == MemoryUse::kEvaluation ? " for evaluation" : "", format_bytes(room),
                 memory_advice(state > room ? MemoryUse::kModel : busiest, fitted,
                               memory_facts(rank, workload)));
  }
  // On a CPU the weights are loaded by now, and the rest of what is resident is the program.
  const std::int64_t program =
      rank.gpu() != nullptr ? 0
                            : std::max<std::int64_t>(0, peak_resident_bytes() - estimate.weights);
  return fmt::format(
      "about {} per rank: weights {}, gradients {}, optimizer {}, activations up to {}{}",
      format_bytes(peak + program), format_bytes(estimate.weights),
      format_bytes(estimate.gradients), format_bytes(estimate.optimizer),
      format_bytes(estimate.activations),
      evaluation > 0 ? fmt::format(" ({} in evaluation)", format_bytes(evaluation)) : "");
}

std::string describe_disk(const Plan& plan, const Rank& rank, const Job& job,
                          const Workload& workload) {
  if (!rank.world().is_root()) return "";
  const ModelTensors tensors = model_tensors(workload);
  const std::int64_t model = stored_bytes(tensors.merged) + stored_bytes(tensors.adapter);
  const std::int64_t state = estimate_memory(*workload.model, job, 1, 0).optimizer;
  const std::int64_t checkpoints = most_checkpoints(plan, job);
  const std::int64_t states =
      job.output.save_only_model ? std::min<std::int64_t>(2, checkpoints) : checkpoints;
  const std::int64_t first_save = model + (checkpoints > 0 ? model + state : 0);
  // A new best model is written before the old one goes.
  const std::int64_t most =
      ((checkpoints + (plan.eval_interval > 0 ? 2 : 1)) * model) + (states * state);
  std::string text = fmt::format("up to {}; a checkpoint takes {}", format_bytes(most),
                                 format_bytes(model + state));
  const std::optional<std::int64_t> available =
      plan.output_dir.empty() ? std::nullopt : free_bytes(plan.output_dir);
  if (!available) return text;
  const std::int64_t in_use = std::ssize(list_checkpoints(plan.output_dir)) * (model + state);
  if (*available + (plan.resume_from.empty() ? in_use : 0) < first_save) {
    spdlog::warn(
        "there is no room for the first save: it takes {}, and the disk of output_dir has {} free. "
        "Make room before then, or choose another output_dir",
        format_bytes(first_save), format_bytes(*available));
  } else if (*available + in_use < most) {
    spdlog::warn("the run may take {} on the disk of output_dir, which has {} free. Make room{}",
                 format_bytes(most), format_bytes(*available),
                 checkpoints > 3 ? ", or lower save_total_limit" : "");
  }
  return fmt::format("{}, and {} are free", text, format_bytes(*available));
}

}  // namespace lockstep

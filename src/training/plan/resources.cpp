#include "resources.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <numeric>

#include "../output/folder_name.h"
#include "lockstep/base/memory.h"
#include "lockstep/report/format.h"
#include "lockstep/training/detail/memory_advice.h"
#include "lockstep/training/detail/saved_form.h"
#include "lockstep/training/memory_estimate.h"
#include "lockstep/training/model_tensors.h"

namespace lockstep {
namespace {

/// On a CPU they count towards what is resident.
std::int64_t loaded_weights(const Rank& rank, const Job& job, const Workload& workload) {
  if (rank.gpu() != nullptr || !workload.model->parameters.values().defined()) return 0;
  return estimate_memory(*workload.model, job, rank.world().size(), 0).weights;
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
  const fs::space_info space = fs::space(nearest_existing(folder), failure);
  if (failure || space.capacity == 0) return std::nullopt;
  return static_cast<std::int64_t>(std::min<std::uintmax_t>(space.available, INT64_MAX / 2));
}

}  // namespace

Devices devices_of(const Rank& rank, const Job& job, const Workload& workload) {
  Devices devices = Devices::of(rank);
  devices.room += loaded_weights(rank, job, workload);
  return devices;
}

std::string describe_parts(const MemoryNeed& need) {
  const auto& [weights, gradients, optimizer, activations, buffers] = need.training;
  return fmt::format(
      "weights {}, gradients {}, optimizer {}, {}activations up to {}{}", format_bytes(weights),
      format_bytes(gradients), format_bytes(optimizer),
      buffers > 0 ? fmt::format("buffers {}, ", format_bytes(buffers)) : "",
      format_bytes(activations),
      need.evaluation > 0 ? fmt::format(" ({} in evaluation)", format_bytes(need.evaluation)) : "");
}

std::string describe_memory(const Plan& plan, const Rank& rank, const Job& job,
                            const Workload& workload) {
  Job fitted = job;
  if (plan.eval_batch_size > 0) fitted.batch.per_device_eval_batch_size = plan.eval_batch_size;
  if (fitted.batch.per_device_eval_batch_size < job.batch.per_device_eval_batch_size) {
    spdlog::warn("per_device_eval_batch_size {} may not fit in memory, so evaluation uses {}",
                 job.batch.per_device_eval_batch_size, plan.eval_batch_size);
  }
  const Devices devices = devices_of(rank, job, workload);
  const MemoryNeed need =
      memory_need(workload.model->architecture, fitted, DataSize::of(job, workload.corpus), devices,
                  plan.global_batch_size);
  if (const std::int64_t room = devices.room; need.peak() > room) {
    const MemoryUse busiest =
        need.training.total() > room ? MemoryUse::kStep : MemoryUse::kEvaluation;
    spdlog::warn("each rank may need {}{}, and has {}. {}", format_bytes(need.peak()),
                 busiest == MemoryUse::kEvaluation ? " for evaluation" : "", format_bytes(room),
                 memory_advice(need.state() > room ? MemoryUse::kModel : busiest, fitted,
                               memory_facts(rank, workload)));
  }
  // The rest of what is resident on a CPU is the program.
  const std::int64_t program =
      devices.on_cpu
          ? std::max<std::int64_t>(0, peak_resident_bytes() - loaded_weights(rank, job, workload))
          : 0;
  return fmt::format("about {} per rank: {}", format_bytes(need.peak() + program),
                     describe_parts(need));
}

std::string describe_disk(const Plan& plan, const Rank& rank, const Job& job,
                          const Workload& workload) {
  if (!rank.world().is_root()) return "";
  const ModelTensors tensors = model_tensors(workload);
  const SavedForm form = saved_form(job);
  const std::int64_t merged = stored_bytes(tensors.merged);
  const std::int64_t adapter = stored_bytes(tensors.adapter);
  // In a checkpoint, and at the top of output_dir.
  const std::int64_t model = adapter + (form.merge == MergeLora::kAlways ? merged : 0);
  const std::int64_t saved = merged / (form.dtype == Dtype::kF32 ? 1 : 2);
  const std::int64_t best = adapter + (form.merge == MergeLora::kAlways ? saved : 0);
  const std::int64_t state = estimate_memory(*workload.model, job, 1, 0).optimizer;
  const std::int64_t checkpoints = most_checkpoints(plan, job);
  const std::int64_t states =
      job.output.save_only_model ? std::min<std::int64_t>(2, checkpoints) : checkpoints;
  const std::int64_t first_save = best + (checkpoints > 0 ? model + state : 0);
  // A new best model is written before the old one goes.
  const std::int64_t most = (checkpoints * model) + ((plan.eval_interval > 0 ? 2 : 1) * best) +
                            (states * state) + (form.merge == MergeLora::kEnd ? saved : 0);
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

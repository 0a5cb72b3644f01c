#include <spdlog/spdlog.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "commands.h"
#include "lockstep/base/error.h"
#include "lockstep/report/format.h"
#include "lockstep/tasks/generation.h"
#include "lockstep/training/detail/buckets.h"
#include "lockstep/training/detail/precision.h"
#include "lockstep/training/trainer.h"

namespace lockstep {
namespace {

Identity identity_of(const Job& job, const Workload& workload) {
  Identity identity{result_keys(job), workload.corpus.fingerprints,
                    job.batch.global_batch_size.value_or(0)};
  identity.data.erase("test_file");
  if (job.lora.lora_rank > 0) identity.data["the frozen model"] = workload.frozen_checksum;
  return identity;
}

/// Tells all ranks what rank 0 found in output_dir. Empty if the job is finished already.
std::optional<Plan> plan_from(const RunFolder* folder, Rank& rank, const Job& job,
                              const Workload& workload) {
  std::string text;
  if (folder != nullptr) {
    const Checkpoint start = folder->resume_from().value_or(Checkpoint{});
    const std::int64_t global_batch_size =
        job.batch.global_batch_size.value_or(start.identity.global_batch_size);
    // CBOR, as a path need not be UTF-8.
    nlohmann::json::to_cbor({{"finished", folder->finished()},
                             {"output_dir", folder->path().string()},
                             {"resume_from", start.folder.string()},
                             {"progress", start.progress},
                             {"global_batch_size", global_batch_size}},
                            text);
  }
  rank.world().broadcast(text);
  const auto found = nlohmann::json::from_cbor(text);
  if (found["finished"]) return std::nullopt;
  Plan plan = make_plan(rank, job, workload, found["global_batch_size"]);
  plan.output_dir = found["output_dir"].get<std::string>();
  plan.resume_from = found["resume_from"].get<std::string>();
  plan.progress = found["progress"];
  return plan;
}

void check_evaluation_keys(const Job& job, const Workload& workload) {
  choose_metric(job, workload);
  if (job.task != TaskKind::kCausalLm) return;
  for (const std::string& prompt : job.evaluation.sample_prompts) {
    encode_prompt(prompt, job, workload.source.tokenizer, workload.source.architecture);
  }
}

void report_stop(World& world, const StopWatcher& stop, const Progress& progress) {
  std::string reason = "its time limit";
  for (const std::string& own : world.all_gather(stop.reason(0)))
    reason = own.empty() ? reason : own;
  spdlog::info("Stopped by {} after step {}; the same command goes on from the checkpoint", reason,
               progress.step);
}

}  // namespace

int run_train(Rank& rank, Job job, Stopwatch since_start) {
  World& world = rank.world();
  rank.connect();
  const OpenPrecision open_precision(job);
  Workload workload = open_workload(rank, job, Purpose::kTraining);
  load_data(workload, rank, job);
  check_evaluation_keys(job, workload);
  workload.task->annotate(workload.source, workload.corpus);
  keep_earlier_precision(rank, job, workload, open_precision, identity_of(job, workload));
  warm_up_collectives(rank, workload.source.architecture, job);
  load_model(workload, rank, job);

  // Until here there was nothing to save, so these ended the job at once.
  for (const int number : {SIGTERM, SIGINT}) catch_stop_signal(number);
  Identity identity = identity_of(job, workload);
  const auto folder =
      world.is_root() ? std::make_unique<RunFolder>(job, identity, world.heartbeat()) : nullptr;
  std::optional<Plan> plan = plan_from(folder.get(), rank, job, workload);
  if (!plan) {
    if (folder)
      spdlog::info(
          "This job is already finished, in {}. Set overwrite_output_dir to train it again, or use "
          "`train eval` to score it",
          folder->path().string());
    return kExitDone;
  }
  plan->description = describe_plan(*plan, rank, job, workload);
  if (job.output.dry_run) {
    print_result(world, plan->description);
    return kExitDone;
  }
  spdlog::info(plan->description);

  identity.global_batch_size = plan->global_batch_size;
  StopWatcher stop(job.output.max_minutes, rank.environment(), since_start);
  Trainer trainer(rank, workload, job, *plan, identity, folder.get(), stop);
  if (!trainer.run()) {
    report_stop(world, stop, trainer.progress());
    return kExitResumable;
  }
  spdlog::info("Finished in {}. The model is in {}", format_duration(since_start.seconds()),
               plan->output_dir.string());
  return kExitDone;
}

}  // namespace lockstep

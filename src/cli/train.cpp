#include <spdlog/spdlog.h>

#include <nlohmann/json.hpp>

#include "commands.h"
#include "lockstep/base/error.h"
#include "lockstep/base/rounding.h"
#include "lockstep/report/format.h"
#include "lockstep/tasks/generation.h"
#include "lockstep/training/detail/buckets.h"
#include "lockstep/training/detail/earlier_run.h"
#include "lockstep/training/detail/fitting.h"
#include "lockstep/training/detail/memory_advice.h"
#include "lockstep/training/detail/reference.h"
#include "lockstep/training/detail/tracking.h"
#include "lockstep/training/final_scores.h"
#include "lockstep/training/trainer.h"

namespace lockstep {
namespace {

/// As in Trainer, a longer schedule takes over after the first step, whose rate is part of the
/// optimizer's state, and early stopping starts anew.
Progress progress_from(const Checkpoint& start, const Job& job, const Identity& identity) {
  Progress progress = start.progress;
  if (start.folder.empty() || !extends(start.identity, identity)) return progress;
  const Schedule shorter(with_length_of(start.identity, job.schedule),
                         divide_up(identity.examples, start.identity.global_batch_size));
  if (!progress.carried_learning_rate)
    progress.carried_learning_rate = shorter.learning_rate(progress.step);
  progress.evaluations_since_best = 0;
  return progress;
}

/// Tells all ranks what rank 0 found in output_dir. Empty if the job is finished already.
std::optional<Plan> plan_from(const RunFolder* folder, Rank& rank, const Job& job,
                              const Job& fitted, const Workload& workload) {
  std::string text;
  if (folder != nullptr) {
    const Checkpoint start = folder->resume_from().value_or(Checkpoint{});
    const std::int64_t stored = start.identity.global_batch_size;
    const std::int64_t global = stored > 0 && !job.batch.global_batch_size
                                    ? stored
                                    : global_batch_size(job, rank.world().size());
    // CBOR, as a path need not be UTF-8.
    nlohmann::json::to_cbor({{"finished", folder->finished()},
                             {"output_dir", folder->path().string()},
                             {"resume_from", start.folder.string()},
                             {"progress", progress_from(start, job, identity_of(job, workload))},
                             {"global_batch_size", global}},
                            text);
  }
  rank.world().broadcast(text);
  const auto found = nlohmann::json::from_cbor(text);
  if (found["finished"]) return std::nullopt;
  Plan plan = make_plan(rank, fitted, workload, found["global_batch_size"]);
  plan.output_dir = found["output_dir"].get<std::string>();
  plan.resume_from = found["resume_from"].get<std::string>();
  plan.progress = found["progress"];
  return plan;
}

void check_evaluation_keys(const Job& job, const Workload& workload) {
  choose_metric(job, workload);
  for (const std::string& prompt : job.evaluation.sample_prompts) {
    encode_user_prompt(prompt, generation_options(job), workload.source);
  }
}

Job fit_to_memory(const Rank& rank, const Job& job, const Workload& workload) {
  Job fitted = fit_job(workload.source.architecture, job, DataSize::of(job, workload.corpus),
                       Devices::of(rank));
  if (const std::string changes = describe_changes(job, fitted); !changes.empty()) {
    spdlog::info(
        "The job would not fit in memory, so auto_find_batch_size sets {}. The global batch "
        "and the model stay the same",
        changes);
  }
  return fitted;
}

std::string how_to_resume(const RunFolder* folder) {
  try {
    return folder != nullptr ? folder->how_to_resume() : "";
  } catch (const std::runtime_error& error) {
    return fmt::format("output_dir cannot be searched for a checkpoint: {}", error.what());
  }
}

void report_stop(World& world, const StopWatcher& stop, const Progress& progress,
                 const RunFolder* folder) {
  std::string reason = "its time limit";
  for (const std::string& own : world.all_gather(stop.reason(0)))
    reason = own.empty() ? reason : own;
  spdlog::info("Stopped by {} after step {}. {}", reason, progress.step, how_to_resume(folder));
}

int carry_out(Plan plan, Rank& rank, const Job& job, Workload& workload, RunFolder* folder,
              Stopwatch since_start) {
  Identity identity = identity_of(job, workload);
  identity.global_batch_size = plan.global_batch_size;
  StopWatcher stop(job.output.max_minutes, rank.environment(), since_start);
  label_with_reference(rank, workload, job, plan);
  const MemoryFacts facts = memory_facts(rank, workload);
  with_memory_advice(MemoryUse::kEvaluation, job, facts, [&] {
    score_base_model(rank, workload, job, plan, [&] { return !stop.reason(0).empty(); });
  });
  std::optional<Trainer> trainer;
  with_memory_advice(MemoryUse::kModel, job, facts,
                     [&] { trainer.emplace(rank, workload, job, plan, identity, folder, stop); });
  Job as_run = job;
  as_run.batch.global_batch_size = plan.global_batch_size;
  const auto tracker = start_tracking(rank, as_run, folder);
  // For a failure on another rank, or a hung one.
  const auto last_words =
      rank.world().on_failure([folder] { spdlog::info(how_to_resume(folder)); });
  bool finished = false;
  with_memory_advice(MemoryUse::kStep, job, facts, [&] { finished = trainer->run(); });
  if (!finished) {
    report_stop(rank.world(), stop, trainer->progress(), folder);
    return kExitResumable;
  }
  spdlog::info("Finished in {}. The model is in {}", format_duration(since_start.seconds()),
               trainer->output_dir().string());
  return kExitDone;
}

}  // namespace

int run_train(Rank& rank, Job job, Stopwatch since_start) {
  World& world = rank.world();
  rank.connect();
  Workload workload = open_run(rank, job);
  check_evaluation_keys(job, workload);
  workload.task->annotate(workload.source, workload.corpus);
  const Job fitted = fit_to_memory(rank, job, workload);
  if (job.output.dry_run) {
    check_model(workload, rank, fitted);
  } else {
    const Sharded sharded = choose_sharded(fitted, workload.source.architecture, world.size());
    warm_up_collectives(rank, workload.source.architecture, fitted, sharded);
    load_sharded_model(workload, rank, fitted, sharded);
  }

  // Until here there was nothing to save, so these ended the job at once.
  catch_stop_signals();
  const auto folder = world.is_root()
                          ? std::make_unique<RunFolder>(job, identity_of(job, workload),
                                                        world.heartbeat(), saved_form(fitted))
                          : nullptr;
  std::optional<Plan> plan = plan_from(folder.get(), rank, job, fitted, workload);
  if (!plan) {
    if (folder)
      spdlog::info(
          "This job is already finished, in {}. `train eval` scores it. To train on, raise "
          "num_train_epochs or max_steps and set `resume_from_checkpoint: true`; to train again, "
          "choose another output_dir",
          folder->path().string());
    start_tracking(rank, job, folder.get());  // It sends what the server lacks.
    return kExitDone;
  }
  plan->description = describe_plan(*plan, rank, fitted, workload);
  if (job.output.dry_run) {
    print_result(world, plan->description);
    return kExitDone;
  }
  spdlog::info(plan->description);
  try {
    return carry_out(*plan, rank, fitted, workload, folder.get(), since_start);
  } catch (const std::exception& error) {
    // By now a save in the background has ended.
    fail(world, error, how_to_resume(folder.get()));
  }
}

}  // namespace lockstep

// How a Trainer takes up a run, and keeps it through failures.

#include <spdlog/spdlog.h>

#include "lockstep/base/rounding.h"
#include "lockstep/report/console.h"
#include "lockstep/training/detail/agreement.h"
#include "lockstep/training/detail/fitting.h"
#include "lockstep/training/detail/folder_claim.h"
#include "lockstep/training/detail/memory_advice.h"
#include "lockstep/training/trainer.h"

namespace lockstep {

// Loads the checkpoint before anything is written, so that a refusal leaves output_dir as it was.
std::optional<MetricsLog> Trainer::restore_and_open(const Identity& identity, RunFolder* folder) {
  World& world = rank_->world();
  if (!plan_.resume_from.empty()) {
    restore_model(world, *workload_, plan_.resume_from);
    restore_tensors(world, stepper_.state(), plan_.resume_from / kOptimizerFile);
  }
  world.barrier();
  if (folder == nullptr) return std::nullopt;
  folder->open(identity, small_model_files(*workload_, *job_));
  return open_logs(*folder->claim());
}

MetricsLog Trainer::open_logs(FolderClaim& claim) const {
  const OutputSettings& output = job_->output;
  copy_log_to(plan_.output_dir / kLogFile);
  std::optional<fs::path> events;
  if (output.report_to_tensorboard)
    events = output.logging_dir.empty() ? plan_.output_dir / kEventsFolder : output.logging_dir;
  MetricsLog log(plan_.output_dir / kMetricsFile, events,
                 {progress_.step, progress_.evaluated_now()});
  claim.hold_logs();
  return log;
}

void Trainer::recover(const std::exception_ptr& failure) {
  World& world = rank_->world();
  const Job before = *job_;
  if (!use_less_memory(*job_, divide_up(plan_.global_batch_size, world.size()))) {
    with_memory_advice(MemoryUse::kStep, *job_, memory_facts(*rank_, *workload_),
                       [&] { fail_together(world, failure, [this] { rescue(); }); });
  }
  spdlog::warn("step {} ran out of memory, so it runs again with {}. The model stays the same",
               progress_.step + 1, describe_changes(before, *job_));
  sampler_ = make_sampler();
}

void Trainer::rescue() {
  monitor_.drain();
  if (progress_.step > checkpoint_step_) save({.checkpoint = true});
  saver_.finish();
}

bool Trainer::follow_folder() {
  World& world = rank_->world();
  if (claim_ != nullptr) with_retries("output_dir", world.heartbeat(), [this] { claim_->renew(); });
  if (world.any(claim_ != nullptr && claim_->take_change() ? 1 : 0) == 0) return false;
  saver_.finish();
  std::string folder = claim_ != nullptr ? claim_->folder().string() : "";
  world.broadcast(folder);
  plan_.output_dir = folder;
  if (claim_ != nullptr) {
    with_retries("the logs", world.heartbeat(), [this] {
      claim_->restore_logs();
      *log_ = open_logs(*claim_);
    });
  }
  checkpoint_due_ = job_->output.save_strategy != Strategy::kNo;
  checkpoint_step_ = 0;
  const bool has_model = world.any(claim_ != nullptr && holds_model(plan_.output_dir) ? 1 : 0) != 0;
  if (has_model || !progress_.best || !job_->evaluation.load_best_model_at_end) return true;
  model_lost_ = progress_.best_is_now();
  if (!model_lost_) {
    spdlog::warn(
        "the best model so far, of step {}, went with the folder; the best of the evaluations to "
        "come will be kept",
        progress_.best->step);
    progress_.best.reset();
    progress_.evaluations_since_best = 0;
  }
  return true;
}

}  // namespace lockstep

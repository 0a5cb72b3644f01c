#include "lockstep/training/trainer.h"

#include <spdlog/spdlog.h>

#include <cmath>

#include "lockstep/base/error.h"
#include "lockstep/report/console.h"
#include "lockstep/tasks/generation.h"
#include "lockstep/training/final_scores.h"

namespace lockstep {
namespace {

bool is_due(std::int64_t step, std::int64_t interval) {
  return step > 0 && interval > 0 && step % interval == 0;
}

/// Loads the checkpoint before anything is written, so that a refusal leaves output_dir as it was.
std::optional<MetricsLog> restore_and_open(World& world, const Workload& workload,
                                           const Stepper& stepper, const Job& job, const Plan& plan,
                                           const Identity& identity, RunFolder* folder) {
  if (!plan.resume_from.empty()) {
    restore_model(world, workload, plan.resume_from);
    restore_tensors(world, stepper.state(), plan.resume_from / kOptimizerFile);
  }
  world.barrier();
  if (folder == nullptr) return std::nullopt;
  folder->open(identity, small_model_files(workload, job));
  copy_log_to(plan.output_dir / kLogFile);
  std::optional<fs::path> events;
  if (job.output.report_to_tensorboard) {
    events =
        job.output.logging_dir.empty() ? plan.output_dir / kEventsFolder : job.output.logging_dir;
  }
  return MetricsLog(plan.output_dir / kMetricsFile, events,
                    {plan.progress.step, plan.progress.evaluated_now()});
}

}  // namespace

Trainer::Trainer(Rank& rank, Workload& workload, const Job& job, Plan plan,
                 const Identity& identity, RunFolder* folder, StopWatcher& stop)
    : rank_(&rank),
      workload_(&workload),
      job_(&job),
      plan_(std::move(plan)),
      stop_(&stop),
      progress_(plan_.progress),
      sampler_(*workload.corpus.train,
               {plan_.global_batch_size, job.batch.per_device_train_batch_size, job.data.shuffle,
                job.schedule.seed},
               rank.world().size()),
      stepper_(rank, workload, job, sampler_),
      log_(restore_and_open(rank.world(), workload, stepper_, job, plan_, identity, folder)),
      ledger_(rank, stepper_, plan_.schedule, job.output, progress_, log_ ? &*log_ : nullptr),
      saver_(rank.world(), workload, stepper_.state(),
             {plan_.output_dir, small_model_files(workload, job), identity,
              job.output.save_total_limit, plan_.saves_in_background},
             folder != nullptr && folder->resumes_own_checkpoint() ? folder->resume_from()
                                                                   : std::nullopt),
      reporter_(rank, job, plan_) {}

bool Trainer::run() {
  std::optional<Metrics> scores;
  if (train()) {
    const Stopwatch watch;
    // It may be cut short only where a checkpoint would let the same command go on.
    scores = score_saved_model(*rank_, *workload_, *job_, plan_, progress_,
                               evaluation_options(checkpoint_step_ == progress_.step));
    ledger_.add_pause(kEvaluation, watch.seconds());
  }
  reporter_.finish(progress_, ledger_.spent(), scores);
  return scores.has_value();
}

bool Trainer::train() {
  bool going = pause({});
  PreparedStep next = stepper_.prepare(progress_.step);
  ledger_.resume_timing();
  while (going && !done()) {
    QueuedStep queued = stepper_.run(std::move(next), plan_.schedule.learning_rate(progress_.step));
    next = stepper_.prepare(++progress_.step);
    ledger_.add(std::move(queued));
    stop_->note_progress();
    going = pause(agree_on_wishes());
  }
  if (going) save_final_model();
  saver_.finish();
  return going;
}

bool Trainer::done() const {
  const auto patience = job_->evaluation.early_stopping_patience;
  const bool out_of_patience = patience && progress_.evaluations_since_best >= *patience;
  return progress_.step >= plan_.schedule.steps() || out_of_patience;
}

std::string Trainer::stop_reason() const {
  return stop_->reason(ledger_.last_step_seconds() + saver_.last_seconds());
}

// A message between hosts, which no device waits for.
Trainer::Wishes Trainer::agree_on_wishes() {
  constexpr std::uint32_t kStop = 1;
  constexpr std::uint32_t kSave = 2;
  saver_.check();
  const double minutes = job_->output.save_minutes;
  const bool overdue =
      rank_->world().is_root() && minutes > 0 && since_checkpoint_.seconds() >= minutes * 60;
  const std::uint32_t flags =
      rank_->world().any((stop_reason().empty() ? 0 : kStop) | (overdue ? kSave : 0));
  return {(flags & kStop) != 0,
          (flags & kSave) != 0 || is_due(progress_.step, plan_.save_interval)};
}

bool Trainer::pause(Wishes wishes) {
  const std::int64_t step = progress_.step;
  const bool checkpoints = job_->output.save_strategy != Strategy::kNo;
  const bool evaluation_due = plan_.evaluates && !progress_.evaluated_now() &&
                              (done() || is_due(step, plan_.eval_interval) ||
                               (step == 0 && job_->evaluation.eval_on_start));
  checkpoint_owed_ = checkpoint_owed_ || (checkpoints && wishes.save);
  if (!evaluation_due && !checkpoint_owed_ && !wishes.stop && !done()) return true;

  ledger_.drain();
  const bool evaluated = evaluation_due && !wishes.stop && evaluate_now();
  const bool stopping = evaluation_due ? !evaluated : wishes.stop && !done();
  const bool new_best = evaluated && progress_.best_is_now();
  // While steps fail, a checkpoint would only push a sound one out of the rotation.
  const bool healthy = progress_.failures_in_a_row == 0;
  save({.checkpoint =
            stopping || (checkpoints && (new_best || (healthy && (checkpoint_owed_ || done())))),
        .model = new_best && job_->evaluation.load_best_model_at_end});
  if (evaluated && !done()) reporter_.update(progress_, ledger_.spent());
  ledger_.resume_timing();
  return !stopping;
}

EvaluationOptions Trainer::evaluation_options(bool interruptible) const {
  return {job_->batch.per_device_eval_batch_size, job_->evaluation.eval_on_all_ranks,
          [this, interruptible] { return interruptible && !stop_reason().empty(); }};
}

bool Trainer::evaluate_now() {
  const Stopwatch watch;
  const std::optional<Metrics> metrics =
      evaluate(*rank_, *workload_, *workload_->corpus.validation, evaluation_options(true));
  if (!metrics) return false;
  progress_.latest = Evaluated{progress_.step, *metrics};
  const bool improved = improves_on_best(metrics->at(plan_.metric));
  progress_.evaluations_since_best = improved ? 0 : progress_.evaluations_since_best + 1;
  if (improved) progress_.best = progress_.latest;
  if (log_) log_->add_evaluation(progress_.step, {metrics->begin(), metrics->end()});
  spdlog::info("step {}  validation: {}{}", progress_.step, describe(*metrics),
               improved ? "  (best so far)" : "");
  if (done() && progress_.step < plan_.schedule.steps()) {
    spdlog::info("Stopping early: {} has not improved in {} evaluations", plan_.metric,
                 progress_.evaluations_since_best);
  }
  if (std::isfinite(metrics->at("loss"))) log_samples();
  rank_->world().barrier();
  ledger_.add_pause(kEvaluation, watch.seconds());
  suggest_sharing_evaluation();
  return true;
}

void Trainer::log_samples() {
  if (!log_) return;
  for (const std::string& prompt : job_->evaluation.sample_prompts) {
    try {
      const std::string text = generate(*workload_->model, workload_->ops, workload_->source, *job_,
                                        prompt, rank_->world().heartbeat());
      spdlog::info("Sample: {:?} goes on {:?}", prompt, text);
      log_->add_sample(progress_.step, prompt, text);
    } catch (const Error& error) {
      // The checkpoint that is due matters more than a sample.
      spdlog::warn("no sample for {:?}: {}", prompt, error.what());
    }
  }
}

void Trainer::suggest_sharing_evaluation() {
  const double share = ledger_.spent()[kEvaluation] / since_start_.seconds();
  const bool others_idle = rank_->world().size() > 1 && !job_->evaluation.eval_on_all_ranks;
  if (others_idle && share > 0.1 && progress_.step > plan_.progress.step &&
      !std::exchange(suggested_sharing_, true)) {
    spdlog::info(
        "Rank 0 has spent {:.0f}% of the run evaluating while the others wait; eval_on_all_ranks "
        "shares that out",
        100 * share);
  }
}

bool Trainer::improves_on_best(double value) const {
  if (!std::isfinite(value)) return false;
  if (!progress_.best) return true;
  const double best = progress_.best->metrics.at(plan_.metric);
  return plan_.greater_is_better ? value > best : value < best;
}

void Trainer::save(SaveRequest request) {
  if (!request.checkpoint && !request.model) return;
  const Stopwatch watch;
  // A checkpoint must not outlive the rows that led up to it.
  if (log_ && request.checkpoint)
    with_retries(kMetricsFile, rank_->world().heartbeat(), [this] { log_->sync(); });
  saver_.save(request, progress_);
  ledger_.add_pause(kSaving, watch.seconds());
  if (!request.checkpoint) return;
  checkpoint_owed_ = false;
  checkpoint_step_ = progress_.step;
  since_checkpoint_.lap();
}

void Trainer::save_final_model() {
  if (progress_.best && job_->evaluation.load_best_model_at_end) return;  // It is there already.
  const bool loss_is_finite =
      !progress_.latest || std::isfinite(progress_.latest->metrics.at("loss"));
  // With no evaluation to tell, one failed step may be its batch's fault, but two are the model's.
  const bool keeps_failing =
      progress_.failures_in_a_row >=
      std::min<std::int64_t>(progress_.step, progress_.latest ? progress_.step : 2);
  if (!loss_is_finite || keeps_failing) {
    throw Error("the last model's loss is not finite, so it is not saved. Lower learning_rate");
  }
  if (plan_.evaluates && !progress_.best)
    spdlog::warn("{} was undefined at every evaluation, so the last model is kept", plan_.metric);
  save({.model = true});
}

}  // namespace lockstep

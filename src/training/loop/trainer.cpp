#include "lockstep/training/trainer.h"

#include <spdlog/spdlog.h>

#include <cmath>

#include "lockstep/base/error.h"
#include "lockstep/tasks/generation.h"
#include "lockstep/training/detail/agreement.h"
#include "lockstep/training/detail/folder_claim.h"
#include "lockstep/training/detail/memory_advice.h"
#include "lockstep/training/detail/model_card.h"
#include "lockstep/training/final_scores.h"

namespace lockstep {
namespace {

bool is_due(std::int64_t step, std::int64_t interval) {
  return step > 0 && interval > 0 && step % interval == 0;
}

SaveSettings save_settings(const Workload& workload, const Job& job, const Plan& plan,
                           Identity identity, FolderClaim* claim) {
  identity.data_rules = job.data.rules;
  return {plan.output_dir,
          small_model_files(workload, job),
          std::move(identity),
          job.output.save_total_limit,
          plan.saves_in_background,
          job.output.save_only_model,
          [claim] { return claim->renew(); },
          saved_form(job)};
}

std::vector<StateTensor> state_to_save(const Stepper& stepper, const Workload& workload) {
  std::vector<StateTensor> state = stepper.state();
  state.insert(state.end(), workload.task_state.begin(), workload.task_state.end());
  return state;
}

}  // namespace

Trainer::Trainer(Rank& rank, Workload& workload, const Job& job, Plan plan,
                 const Identity& identity, RunFolder* folder, StopWatcher& stop)
    : rank_(&rank),
      workload_(&workload),
      job_(std::make_unique<Job>(job)),
      plan_(std::move(plan)),
      stop_(&stop),
      progress_(plan_.progress),
      sampler_(make_sampler()),
      stepper_(rank, workload, *job_, sampler_),
      log_(restore_and_open(identity, folder)),
      monitor_(rank, stepper_, plan_.schedule, job.output, progress_, log_ ? &*log_ : nullptr),
      saver_(rank.world(), workload, state_to_save(stepper_, workload),
             save_settings(workload, job, plan_, identity,
                           folder != nullptr ? folder->claim() : nullptr),
             folder != nullptr && folder->resumes_own_checkpoint() ? folder->resume_from()
                                                                   : std::nullopt),
      reporter_(rank, job, plan_),
      claim_(folder != nullptr ? folder->claim() : nullptr) {
  if (!follows_metric(job.schedule.lr_scheduler_type)) return;
  plateau_.emplace(job.schedule, plan_.greater_is_better);
  for (const double metric : progress_.scheduler_metrics) plateau_->observe(metric);
}

DistributedSampler Trainer::make_sampler() const {
  return {*workload_->corpus.train,
          {plan_.global_batch_size, job_->batch.per_device_train_batch_size, job_->data.shuffle,
           job_->schedule.seed},
          rank_->world().size()};
}

bool Trainer::run() {
  const bool trained = train();
  std::optional<Metrics> scores = trained ? score() : std::nullopt;
  if (follow_folder()) {
    // Scoring has left the saved model in memory, which need not be the last one. So there can be
    // no checkpoint then, and the run has to count as finished.
    saver_.save({.checkpoint = !trained, .model = trained, .last = trained}, progress_);
    saver_.finish();
    if (trained && !scores) scores.emplace();
  }
  workload_->weights->settle();
  if (scores && rank_->world().is_root())
    write_model_card(*job_, *workload_, plan_, progress_, *scores, rank_->world().heartbeat());
  reporter_.finish(progress_, monitor_.spent(), scores);
  return scores.has_value();
}

bool Trainer::train() {
  bool running = pause({});
  PreparedStep next = stepper_.prepare(progress_.step);
  monitor_.resume_timing();
  while (running && !done()) {
    std::exception_ptr failure;
    std::optional<QueuedStep> queued = stepper_.try_run(std::move(next), learning_rate(), failure);
    if (!queued) {
      recover(failure);
      next = stepper_.prepare(progress_.step);
      continue;
    }
    progress_.carried_learning_rate.reset();
    next = stepper_.prepare(++progress_.step);
    monitor_.add(std::move(*queued));
    stop_->note_progress();
    running = pause(agree_on_requests());
  }
  if (running) save_final_model();
  saver_.finish();
  return running;
}

double Trainer::learning_rate() const {
  if (plateau_) return plateau_->learning_rate();
  return progress_.carried_learning_rate.value_or(plan_.schedule.learning_rate(progress_.step));
}

std::optional<Metrics> Trainer::score() {
  merge_at_end();
  const Stopwatch watch;
  const bool resumable = checkpoint_step_ == progress_.step;
  // Without a checkpoint, a run that is not marked as finished would be trained again.
  const auto finish_unscored = [&] {
    if (!resumable) reporter_.finish(progress_, monitor_.spent(), Metrics());
  };
  std::optional<Metrics> scores;
  std::optional<Confusion> confusion;
  explain_evaluation_memory([&] {
    scores = score_saved_model(*rank_, *workload_, *job_, plan_, progress_,
                               evaluation_options(resumable, finish_unscored), confusion);
  });
  if (scores) reporter_.show(std::move(confusion));
  monitor_.add_pause(kEvaluation, watch.seconds());
  return scores;
}

void Trainer::merge_at_end() {
  const SavedForm form = saved_form(*job_);
  if (!workload_->model->architecture.lora || form.merge == MergeLora::kNever) return;
  World& world = rank_->world();
  if (world.any(world.is_root() && !holds_weights(plan_.output_dir) ? 1 : 0) == 0) return;
  // This is the run's largest write. If it failed with no checkpoint, a rerun would start over.
  save({.checkpoint = checkpoint_step_ != progress_.step});
  saver_.finish();
  const Stopwatch watch;
  if (job_->evaluation.load_best_model_at_end && progress_.best && !progress_.best_is_now())
    restore_model(world, *workload_, plan_.output_dir);
  saver_.save({.model = true, .last = true}, progress_);
  saver_.finish();
  monitor_.add_pause(kSaving, watch.seconds());
}

bool Trainer::done() const {
  const auto patience = job_->evaluation.early_stopping_patience;
  const bool out_of_patience = patience && progress_.evaluations_since_best >= *patience;
  return progress_.step >= plan_.schedule.steps() || out_of_patience;
}

std::string Trainer::stop_reason() const {
  return stop_->reason(monitor_.last_step_seconds() + saver_.last_seconds());
}

// An MPI message between the hosts, so the devices keep running meanwhile.
Trainer::Requests Trainer::agree_on_requests() {
  constexpr std::uint32_t kStop = 1;
  constexpr std::uint32_t kTimedSave = 2;
  saver_.check();
  const double minutes = job_->output.save_minutes;
  const bool overdue =
      rank_->world().is_root() && minutes > 0 && since_checkpoint_.seconds() >= minutes * 60;
  const std::uint32_t flags =
      rank_->world().any((stop_reason().empty() ? 0 : kStop) | (overdue ? kTimedSave : 0));
  const bool scheduled = (flags & kTimedSave) != 0 || is_due(progress_.step, plan_.save_interval);
  return {.stop = (flags & kStop) != 0,
          .checkpoint = scheduled && job_->output.save_strategy != Strategy::kNo};
}

bool Trainer::pause(Requests requests) {
  if (requests.checkpoint) checkpoint_due_ = true;
  const bool evaluates = evaluation_due();
  if (!evaluates && !checkpoint_due_ && !requests.stop && !done()) return true;

  monitor_.drain();
  const bool work_remains = evaluates || !done();
  if (requests.stop && work_remains) return stop_with_checkpoint();
  if (evaluates) save_before_first_evaluation();
  if (evaluates && !evaluate_now()) return stop_with_checkpoint();
  save(what_to_save(/*new_best=*/evaluates && progress_.best_is_now()));
  if (evaluates && !done()) reporter_.update(progress_, monitor_.spent());
  monitor_.resume_timing();
  return true;
}

bool Trainer::evaluation_due() const {
  if (!plan_.evaluates || progress_.evaluated_now()) return false;
  const bool at_start = progress_.step == 0 && job_->evaluation.eval_on_start;
  return at_start || done() || is_due(progress_.step, plan_.eval_interval);
}

SaveRequest Trainer::what_to_save(bool new_best) const {
  // While steps are failing, a regular checkpoint would only rotate a good one out.
  const bool healthy = progress_.failures_in_a_row == 0;
  const bool regular = healthy && (checkpoint_due_ || done());
  return {.checkpoint = job_->output.save_strategy != Strategy::kNo && (regular || new_best),
          .model = new_best && job_->evaluation.load_best_model_at_end};
}

// The kernel kills a process that is out of host memory without warning. As the first evaluation
// is a new best, this checkpoint would be written right after it anyway.
void Trainer::save_before_first_evaluation() {
  if (progress_.latest || progress_.step == checkpoint_step_ || progress_.failures_in_a_row > 0)
    return;
  const bool was_due = checkpoint_due_;
  save({.checkpoint = job_->output.save_strategy != Strategy::kNo});
  if (rank_->device().is_cpu()) saver_.finish();
  checkpoint_due_ = was_due;
}

bool Trainer::stop_with_checkpoint() {
  save({.checkpoint = true});
  return false;
}

EvaluationOptions Trainer::evaluation_options(bool interruptible,
                                              std::function<void()> before_failing) const {
  return {
      plan_.eval_batch_size > 0 ? plan_.eval_batch_size : job_->batch.per_device_eval_batch_size,
      job_->evaluation.eval_on_all_ranks,
      [this, interruptible] { return interruptible && !stop_reason().empty(); },
      std::move(before_failing)};
}

void Trainer::explain_evaluation_memory(const std::function<void()>& work) const {
  Job fitted = *job_;
  fitted.batch.per_device_eval_batch_size = evaluation_options(false, {}).batch_size;
  with_memory_advice(MemoryUse::kEvaluation, fitted, memory_facts(*rank_, *workload_), work);
}

bool Trainer::evaluate_now() {
  const Stopwatch watch;
  std::optional<Metrics> metrics;
  explain_evaluation_memory([&] {
    metrics = evaluate(*rank_, *workload_, *workload_->corpus.validation,
                       evaluation_options(true, [this] { rescue(); }));
  });
  if (!metrics) return false;
  follow_folder();
  progress_.latest = Evaluated{progress_.step, *metrics};
  if (plateau_ && progress_.step > 0)
    plateau_->observe(progress_.scheduler_metrics.emplace_back(metrics->at(plan_.metric)));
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
  workload_->weights->settle();
  rank_->world().barrier();
  monitor_.add_pause(kEvaluation, watch.seconds());
  suggest_sharing_evaluation();
  return true;
}

void Trainer::log_samples() {
  if (!log_) return;
  for (const std::string& prompt : job_->evaluation.sample_prompts) {
    try {
      const std::string text =
          generate(*workload_->model, workload_->ops, workload_->source, generation_options(*job_),
                   prompt, rank_->world().heartbeat());
      spdlog::info("Sample: {:?} {} {:?}", prompt,
                   workload_->source.chat ? "is answered with" : "continues with", text);
      log_->add_sample(progress_.step, prompt, text);
    } catch (const std::exception& error) {
      // The checkpoint that is due matters more than a sample.
      spdlog::warn("no sample for {:?}: {}", prompt,
                   is_out_of_memory(error) ? "out of memory" : error.what());
    }
  }
}

void Trainer::suggest_sharing_evaluation() {
  const double share = monitor_.spent()[kEvaluation] / since_start_.seconds();
  const bool others_idle = rank_->world().size() > 1 && !job_->evaluation.eval_on_all_ranks &&
                           workload_->weights->sharded() != Sharded::kModel;
  if (others_idle && share > 0.1 && progress_.step > plan_.progress.step &&
      !std::exchange(suggested_sharing_, true)) {
    spdlog::info(
        "Rank 0 has spent {:.0f}% of the run evaluating while the others wait; eval_on_all_ranks "
        "splits it among all ranks",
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
  if (follow_folder() && job_->output.save_strategy != Strategy::kNo) request.checkpoint = true;
  if (std::exchange(model_lost_, false)) request.model = true;
  if (!request.checkpoint && !request.model) return;
  const Stopwatch watch;
  // The metrics go to disk first, so that a crash never leaves a checkpoint without its rows.
  if (log_ && request.checkpoint)
    with_retries(kMetricsFile, rank_->world().heartbeat(), [this] { log_->sync(); });
  saver_.save(request, progress_);
  monitor_.add_pause(kSaving, watch.seconds());
  if (!request.checkpoint) return;
  checkpoint_due_ = false;
  checkpoint_step_ = progress_.step;
  since_checkpoint_.lap();
}

void Trainer::save_final_model() {
  saver_.finish();
  save({});  // Only if the folder has gone.
  if (progress_.best && job_->evaluation.load_best_model_at_end) return;  // It is there already.
  const bool loss_is_finite =
      !progress_.latest || std::isfinite(progress_.latest->metrics.at("loss"));
  // Without an evaluation to tell, one failed step may be a bad batch, but two mean a bad model.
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

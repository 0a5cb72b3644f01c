#include "lockstep/training/detail/step_monitor.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <cmath>

#include "lockstep/base/error.h"
#include "lockstep/report/format.h"
#include "lockstep/training/detail/utilization.h"

namespace lockstep {

StepMonitor::StepMonitor(Rank& rank, const Stepper& stepper, const Schedule& schedule,
                         const OutputSettings& output, Progress& progress, MetricsLog* log)
    : rank_(&rank),
      stepper_(&stepper),
      schedule_(&schedule),
      logging_steps_(schedule.in_steps(output.logging_steps)),
      profiles_(output.profile),
      progress_(&progress),
      log_(log) {}

void StepMonitor::add(QueuedStep step) {
  queued_.push_back(std::move(step));
  if (rank_->device().is_cpu() || queued_.size() > 1) read_oldest();
}

void StepMonitor::drain() {
  while (!queued_.empty()) read_oldest();
}

void StepMonitor::read_oldest() {
  QueuedStep step = std::move(queued_.front());
  queued_.pop_front();
  const StepOutcome outcome = stepper_->read(step);
  const std::int64_t number = step.index + 1;
  Marker end = std::move(step.clock).take_end();
  last_step_seconds_ = end.seconds_since(last_end_);
  last_end_ = std::move(end);
  since_row_.seconds += last_step_seconds_;
  since_row_.tokens += static_cast<double>(step.tokens);
  for (std::size_t i = 0; i < kStepPhases; ++i) spent_[i] += outcome.seconds[i];
  ++steps_since_row_;
  own_flops_since_row_ += step.own_flops;
  progress_->training_seconds += last_step_seconds_;
  progress_->examples_seen += step.examples;
  progress_->tokens_seen += step.tokens;
  if (std::isfinite(outcome.loss)) {
    progress_->unlogged_loss += outcome.loss;
    for (const auto& [name, value] : outcome.figures)
      progress_->unlogged_figures[name] += std::isfinite(value) ? value : 0;
    ++progress_->unlogged_steps;
  }
  if (number == 1 || number == schedule_->steps() ||
      (logging_steps_ > 0 && number % logging_steps_ == 0)) {
    log_row(step, outcome);
  }
  if (outcome.skipped) {
    note_skipped(number, outcome);
  } else {
    progress_->failures_in_a_row = 0;
  }
  watch_for_stragglers(step, outcome);
}

void StepMonitor::note_skipped(std::int64_t step, const StepOutcome& outcome) {
  constexpr int kMaxFailures = 10;
  ++progress_->skipped_steps;
  if (outcome.loss_scale > LossScaler::kLowest) {
    spdlog::info("step {}: skipped on all ranks, as fp16 overflowed; the loss scale drops to {}",
                 step, outcome.loss_scale / 2);
    return;
  }
  spdlog::warn("step {}: the {} is not finite, so all ranks skipped it", step,
               std::isfinite(outcome.loss) ? "gradient" : "loss");
  if (++progress_->failures_in_a_row >= kMaxFailures) {
    throw Error(
        "the loss or its gradient was not finite for {} steps in a row, up to step {}. Lower "
        "learning_rate{}",
        kMaxFailures, step, rank_->dtype() == at::kHalf ? ", or use bf16" : "");
  }
}

void StepMonitor::log_row(const QueuedStep& step, const StepOutcome& outcome) {
  const std::int64_t number = step.index + 1;
  const double sum = std::exchange(progress_->unlogged_loss, 0);
  const auto steps = static_cast<double>(std::exchange(progress_->unlogged_steps, 0));
  const double loss = steps > 0 ? sum / steps : NAN;
  auto task_sums = std::exchange(progress_->unlogged_figures, {});
  const RankPace pace = std::exchange(since_row_, {});
  const double own_flops = std::exchange(own_flops_since_row_, 0);
  if (log_ == nullptr) return;
  const double speed = pace.tokens / pace.seconds;
  const double epoch =
      static_cast<double>(number) / static_cast<double>(schedule_->steps_per_epoch());
  const auto tokens_seen = static_cast<double>(progress_->tokens_seen);
  const double tokens_left =
      tokens_seen / static_cast<double>(number) * static_cast<double>(schedule_->steps() - number);
  Figures figures = {{"epoch", epoch},
                     {"loss", loss},
                     {"learning_rate", step.learning_rate},
                     {"grad_norm", outcome.gradient_norm},
                     {"tokens_seen", tokens_seen},
                     {"tokens_per_second", speed}};
  if (rank_->dtype() == at::kHalf) figures.emplace_back("loss_scale", outcome.loss_scale);
  std::string brief;
  for (const auto& [name, value] : outcome.figures) {
    figures.emplace_back(name, steps > 0 ? task_sums[name] / steps : NAN);
    if (name == "rewards/margins" || name == "rewards/accuracies")
      brief += fmt::format("  {} {:.3f}", name.substr(name.find('/') + 1), figures.back().second);
  }
  std::string utilization;
  if (const auto rates = rank_->gpu() != nullptr ? peak_rates(*rank_->gpu()) : std::nullopt) {
    const double mfu = own_flops / pace.seconds / rates->of(rank_->settings());
    figures.emplace_back("mfu", mfu);
    utilization = fmt::format("  {:.1f}% MFU", 100 * mfu);
  }
  spdlog::info("step {}/{}  epoch {:.2f}  loss {:.4f}{}  lr {:.2e}  {} tokens/s{}  {}  {} left",
               number, schedule_->steps(), epoch, loss, brief, step.learning_rate,
               format_count(std::llround(speed)), utilization,
               format_bytes(rank_->own_peak_memory_bytes()), format_duration(tokens_left / speed));
  if (profiles_) add_profile(figures);
  log_->add_training(number, figures);
}

void StepMonitor::add_profile(Figures& figures) {
  const PhaseSeconds before = std::exchange(spent_at_row_, spent_);
  const double steps = std::exchange(steps_since_row_, 0);
  double total = 0;
  for (std::size_t i = 0; i < kStepPhases; ++i) total += spent_[i] - before[i];
  std::vector<std::string> parts;
  for (std::size_t i = 0; i < kStepPhases; ++i) {
    const double seconds = spent_[i] - before[i];
    parts.push_back(fmt::format("{} {:.1f} ms ({:.0f}%)", kPhaseNames[i], 1000 * seconds / steps,
                                100 * seconds / total));
    std::string name = fmt::format("seconds_{}", kPhaseNames[i]);
    std::ranges::replace(name, ' ', '_');
    figures.emplace_back(name, seconds / steps);
  }
  spdlog::info("a step on rank 0: {}", fmt::join(parts, ", "));
}

void StepMonitor::watch_for_stragglers(const QueuedStep& step, const StepOutcome& outcome) {
  own_pace_.seconds += outcome.seconds[kForward] + outcome.seconds[kBackward];
  own_pace_.tokens += static_cast<double>(step.own_tokens);
  if ((step.index + 1) % StragglerFinder::kStepsPerWindow != 0) return;
  World& world = rank_->world();
  const RankPace own = std::exchange(own_pace_, {});
  const std::vector<double> seconds = world.all_gather(own.seconds);
  const std::vector<double> tokens = world.all_gather(own.tokens);
  std::vector<RankPace> paces(seconds.size());
  for (std::size_t i = 0; i < paces.size(); ++i) paces[i] = {seconds[i], tokens[i]};
  for (const auto [rank, slowdown] : stragglers_.observe(paces)) {
    spdlog::warn(
        "rank {} on {} is steadily {:.1f} times slower than the others, which wait for it. "
        "Check whether its device is shared or throttled",
        rank, world.host(rank), slowdown);
  }
}

}  // namespace lockstep

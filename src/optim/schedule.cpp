#include "lockstep/optim/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace lockstep {
namespace {

/// Far beyond any run, and safe to convert to an integer.
constexpr double kMostSteps = 1e15;

std::int64_t share_of(double share, std::int64_t whole) {
  return static_cast<std::int64_t>(
      std::min(kMostSteps, std::ceil(share * static_cast<double>(whole))));
}

/// Falls from 1 to 0 over half a cycle.
double cosine_wave(double done, double cycles) {
  return (1 + std::cos(std::numbers::pi * cycles * 2 * done)) / 2;
}

/// A step, and the run that it is part of.
struct Position {
  double step, warmup, steps;

  [[nodiscard]] double warmed() const { return step / warmup; }
  [[nodiscard]] double done() const { return (step - warmup) / std::max(1.0, steps - warmup); }
};

double cosine_with_floor(double peak, double done, const SchedulerOptions& options) {
  const double floor =
      options.number("min_lr").value_or(peak * options.number("min_lr_rate").value_or(0));
  return floor + ((peak - floor) * cosine_wave(done, *options.number("num_cycles")));
}

/// Runs one step ahead of the plain cosine, so that no step has a rate of 0.
double cosine_warmup_with_floor(double peak, Position at, const SchedulerOptions& options) {
  const Position next{at.step + 1, at.warmup, at.steps};
  if (at.step >= at.warmup) return cosine_with_floor(peak, next.done(), options);
  const auto start = options.number("warmup_lr_rate");
  return peak *
         (start ? std::lerp(*start, 1, at.step / std::max(1.0, at.warmup - 1)) : next.warmed());
}

double warmup_stable_decay(Position at, const SchedulerOptions& options) {
  const double decay = *options.number("num_decay_steps");
  const double decay_start =
      at.warmup + options.number("num_stable_steps").value_or(at.steps - at.warmup - decay);
  const auto falling = [](const std::string& shape, double done, double cycles) {
    if (shape == "cosine") return cosine_wave(done, cycles);
    return 1 - (shape == "linear" ? done : std::sqrt(done));
  };
  double height = 0;
  if (at.step < at.warmup) {
    height = falling(options.word("warmup_type"), 1 - at.warmed(), 0.5);
  } else if (at.step < decay_start) {
    height = 1;
  } else if (at.step < decay_start + decay) {
    height = falling(options.word("decay_type"), (at.step - decay_start) / decay,
                     *options.number("num_cycles"));
  }
  return std::lerp(*options.number("min_lr_ratio"), 1, height);
}

double rate_after_warmup(Scheduler kind, double peak, Position at,
                         const SchedulerOptions& options) {
  constexpr double kDefaultTimescale = 10000;
  switch (kind) {
    case Scheduler::kLinear:
      return peak * (1 - at.done());
    case Scheduler::kCosine:
      return peak * cosine_wave(at.done(), *options.number("num_cycles"));
    case Scheduler::kCosineWithRestarts:
      return at.done() >= 1
                 ? 0
                 : peak * cosine_wave(std::fmod(*options.number("num_cycles") * at.done(), 1), 0.5);
    case Scheduler::kPolynomial:
      return std::lerp(*options.number("lr_end"), peak,
                       std::pow(1 - at.done(), *options.number("power")));
    case Scheduler::kInverseSqrt: {
      const double timescale =
          options.number("timescale").value_or(at.warmup > 0 ? at.warmup : kDefaultTimescale);
      return peak / std::sqrt(1 + ((at.step - at.warmup) / timescale));
    }
    case Scheduler::kCosineWithMinLr:
      return cosine_with_floor(peak, at.done(), options);
    default:
      return peak;
  }
}

}  // namespace

Schedule::Schedule(const ScheduleSettings& settings, std::int64_t steps_per_epoch)
    : settings_(settings),
      options_(settings),
      steps_per_epoch_(steps_per_epoch),
      steps_(settings.max_steps.value_or(share_of(settings.num_train_epochs, steps_per_epoch))),
      warmup_steps_(settings.warmup_steps > 0 ? in_steps(settings.warmup_steps)
                                              : share_of(settings.warmup_ratio, steps_)) {
  if (settings.lr_scheduler_type == Scheduler::kConstant ||
      follows_metric(settings.lr_scheduler_type))
    warmup_steps_ = 0;
}

double Schedule::learning_rate(std::int64_t step) const {
  const double peak = settings_.learning_rate;
  const Scheduler kind = settings_.lr_scheduler_type;
  const Position at{static_cast<double>(step), static_cast<double>(warmup_steps_),
                    static_cast<double>(steps_)};
  if (kind == Scheduler::kWarmupStableDecay) return peak * warmup_stable_decay(at, options_);
  if (kind == Scheduler::kCosineWarmupWithMinLr)
    return cosine_warmup_with_floor(peak, at, options_);
  return step < warmup_steps_ ? peak * at.step / at.warmup
                              : rate_after_warmup(kind, peak, at, options_);
}

std::int64_t Schedule::in_steps(double value) const {
  if (value <= 0) return 0;
  return value < 1 ? share_of(value, steps_)
                   : static_cast<std::int64_t>(std::min(kMostSteps, value));
}

}  // namespace lockstep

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

}  // namespace

Schedule::Schedule(const ScheduleSettings& settings, std::int64_t steps_per_epoch)
    : settings_(settings),
      steps_per_epoch_(steps_per_epoch),
      steps_(settings.max_steps.value_or(share_of(settings.num_train_epochs, steps_per_epoch))),
      warmup_steps_(settings.warmup_steps > 0 ? in_steps(settings.warmup_steps)
                                              : share_of(settings.warmup_ratio, steps_)) {
  if (settings.lr_scheduler_type == Scheduler::kConstant) warmup_steps_ = 0;
}

double Schedule::learning_rate(std::int64_t step) const {
  const double peak = settings_.learning_rate;
  if (step < warmup_steps_)
    return peak * static_cast<double>(step) / static_cast<double>(warmup_steps_);
  const double done = static_cast<double>(step - warmup_steps_) /
                      static_cast<double>(std::max<std::int64_t>(1, steps_ - warmup_steps_));
  if (settings_.lr_scheduler_type == Scheduler::kLinear) return peak * (1 - done);
  if (settings_.lr_scheduler_type == Scheduler::kCosine)
    return peak * (1 + std::cos(std::numbers::pi * done)) / 2;
  return peak;
}

std::int64_t Schedule::in_steps(double value) const {
  if (value <= 0) return 0;
  return value < 1 ? share_of(value, steps_)
                   : static_cast<std::int64_t>(std::min(kMostSteps, value));
}

}  // namespace lockstep

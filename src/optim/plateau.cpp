#include "lockstep/optim/detail/plateau.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace lockstep {

PlateauScheduler::PlateauScheduler(const ScheduleSettings& settings, bool greater_is_better)
    : options_(settings),
      greedy_(settings.lr_scheduler_type == Scheduler::kGreedy),
      maximizes_(options_.word("mode").empty() ? greater_is_better
                                               : options_.word("mode") == "max"),
      initial_{settings.learning_rate, maximizes_ ? -HUGE_VAL : HUGE_VAL},
      state_(initial_) {}

void PlateauScheduler::observe(double metric) {
  metric = smoothed(metric);
  const bool resting = state_.resting > 0;
  const bool better = improves(metric);
  // While it rests, `greedy` does not even note a new best.
  if (better && !(greedy_ && resting)) state_.best = metric;
  if (resting) --state_.resting;
  state_.better = better && !resting ? state_.better + 1 : 0;
  state_.stalled = !better && !resting ? state_.stalled + 1 : 0;
  if (state_.stalled > option("patience")) lower();
  if (greedy_ && state_.better > option("patience")) raise();
}

double PlateauScheduler::smoothed(double metric) {
  if (options_.word("smooth") != "true") return metric;
  std::deque<double>& recent = state_.recent;
  recent.push_back(metric);
  if (static_cast<double>(recent.size()) > option("window_size")) recent.pop_front();
  return std::reduce(recent.begin(), recent.end()) / static_cast<double>(recent.size());
}

bool PlateauScheduler::improves(double metric) const {
  const double margin = maximizes_ ? option("threshold") : -option("threshold");
  const double bar =
      options_.word("threshold_mode") == "rel" ? state_.best * (1 + margin) : state_.best + margin;
  return maximizes_ ? metric > bar : metric < bar;
}

void PlateauScheduler::lower() {
  const double rate = std::max(state_.rate * option("factor"), option("min_lr"));
  if (state_.rate - rate > option("eps")) state_.rate = rate;
  if (greedy_ && state_.rate <= option("min_lr") && ++state_.at_floor >= option("reset_start"))
    state_ = initial_;
  state_.stalled = 0;
  state_.resting = option("cooldown");
}

void PlateauScheduler::raise() {
  const double rate = std::min(state_.rate / option("factor"), option("max_lr"));
  if (rate - state_.rate > option("eps")) state_.rate = rate;
  state_.better = state_.at_floor = 0;
  state_.resting = option("warmup");
}

}  // namespace lockstep

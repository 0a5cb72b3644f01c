#include "lockstep/training/stragglers.h"

#include <algorithm>

namespace lockstep {
namespace {

constexpr double kSlowFactor = 1.3;
constexpr int kSteadyWindows = 4;
/// A shorter wait in a window is the scheduler's noise.
constexpr double kLeastDelay = 0.05;

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

/// 1 unless the rank is slow both in total and per token. A rank with more tokens is slow only in
/// total, and one with fewer tokens only per token, because of fixed costs.
double slowdown_of(std::span<const RankPace> paces, std::size_t rank) {
  std::vector<double> seconds;
  std::vector<double> per_token;
  for (std::size_t other = 0; other < paces.size(); ++other) {
    if (other == rank || paces[other].tokens == 0) continue;
    seconds.push_back(paces[other].seconds);
    per_token.push_back(paces[other].seconds / paces[other].tokens);
  }
  const RankPace& own = paces[rank];
  if (seconds.empty() || own.tokens == 0) return 1;
  if (own.seconds < std::max(median(seconds) * kSlowFactor, median(seconds) + kLeastDelay))
    return 1;
  return own.seconds / own.tokens / median(per_token);
}

}  // namespace

std::vector<Straggler> StragglerFinder::observe(std::span<const RankPace> paces) {
  slow_windows_.resize(paces.size());
  std::vector<Straggler> found;
  for (std::size_t rank = 0; rank < paces.size(); ++rank) {
    int& windows = slow_windows_[rank];
    if (windows == kSteadyWindows) continue;
    const double slowdown = slowdown_of(paces, rank);
    windows = slowdown >= kSlowFactor ? windows + 1 : 0;
    if (windows == kSteadyWindows) found.push_back({static_cast<int>(rank), slowdown});
  }
  return found;
}

}  // namespace lockstep

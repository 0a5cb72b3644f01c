#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace lockstep {

/// One rank's compute time and tokens over some steps.
struct RankPace {
  double seconds = 0, tokens = 0;
};

struct Straggler {
  int rank = 0;
  /// Its time per token over the others' median.
  double slowdown = 1;
};

/// Finds the ranks that all others keep waiting for.
class StragglerFinder {
 public:
  static constexpr int kStepsPerWindow = 5;

  /// Takes every rank's pace over one window. Returns the ranks that have now been slow for several
  /// windows in a row, each once in a run.
  std::vector<Straggler> observe(std::span<const RankPace> paces);

 private:
  std::vector<int> slow_windows_;
};

}  // namespace lockstep

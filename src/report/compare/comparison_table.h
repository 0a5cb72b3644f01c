#pragma once

#include "lockstep/report/detail/comparison.h"

namespace lockstep {

struct ComparisonRow {
  std::string name;
  /// One for each run.
  std::vector<std::string> cells;
  /// Whether each is the best of scores that differ.
  std::vector<bool> best;
};

struct ComparisonSection {
  std::string title;
  std::vector<ComparisonRow> rows;
};

/// What the terminal and the page both show.
std::vector<ComparisonSection> tabulate(const Comparison& comparison);

}  // namespace lockstep

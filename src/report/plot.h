#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "curves.h"
#include "html.h"

namespace lockstep {

struct Line {
  /// The metric's key in `metrics.jsonl`.
  std::string key;
  const Curve* curve;
  /// Set where the lines are of several runs: this one's name, and its CSS classes.
  std::string run, run_style;

  [[nodiscard]] bool is_validation() const { return key.starts_with("eval_"); }
  [[nodiscard]] std::string kind() const { return is_validation() ? "validation" : "training"; }
  [[nodiscard]] std::string style() const { return run.empty() ? kind() : run_style; }
};

struct Plot {
  std::string title;
  std::vector<Line> lines;
  /// For rates, whose distance from zero matters. Others may get a logarithmic axis.
  bool from_zero = false;
  bool selects_best = false;
  bool wide = false;
};

/// What all plots of a page share.
struct Timeline {
  double last_step = 0;
  std::optional<std::int64_t> best_step;
};

/// Adds a <figure> that fits any width with its text at full size.
void add_plot(Html& html, const Plot& plot, const Timeline& timeline);

}  // namespace lockstep

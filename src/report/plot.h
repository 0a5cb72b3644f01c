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

  [[nodiscard]] bool is_validation() const { return key.starts_with("eval_"); }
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

#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

struct Point {
  double step = 0, value = 0;
};

/// Neighbouring rows of one figure. The extremes are kept so that thinning loses no spike.
struct Stretch {
  std::int64_t rows = 0, finite = 0;
  /// Of the finite values, if there are any.
  Point low, high, sum;
  /// The first step whose value is not finite.
  std::optional<double> gap;

  void absorb(const Stretch& later);
  [[nodiscard]] Point mean() const;
};

/// One figure over the steps, in memory that does not grow with the run.
class Curve {
 public:
  void add(Point point);

  [[nodiscard]] const std::vector<Stretch>& stretches() const { return stretches_; }
  [[nodiscard]] std::int64_t rows_per_stretch() const { return rows_per_stretch_; }
  [[nodiscard]] Stretch whole() const;
  [[nodiscard]] Point last() const { return last_; }

  std::optional<Point> best;

 private:
  std::vector<Stretch> stretches_;
  std::int64_t rows_per_stretch_ = 1;
  Point last_;
};

using Curves = std::map<std::string, Curve, std::less<>>;

/// A curve for each key of `metrics.jsonl`. Lines that are not whole rows are passed over.
Curves read_curves(const std::filesystem::path& file, std::optional<std::int64_t> best_step);

/// The step that a row of either log starts with.
std::optional<std::int64_t> step_of_row(std::string_view line);

}  // namespace lockstep

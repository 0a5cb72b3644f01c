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

/// Consecutive rows of one metric. The minimum and maximum are kept so that downsampling loses no
/// spike.
struct Bucket {
  std::int64_t rows = 0, finite = 0;
  /// Over the finite values only; valid if there are any.
  Point low, high, sum;
  /// The first step whose value is not finite.
  std::optional<double> gap;

  void merge(const Bucket& later);
  [[nodiscard]] Point mean() const;
};

/// One metric over the steps, downsampled so that memory does not grow with the run.
class Curve {
 public:
  void add(Point point);

  [[nodiscard]] const std::vector<Bucket>& buckets() const { return buckets_; }
  [[nodiscard]] std::int64_t rows_per_bucket() const { return rows_per_bucket_; }
  [[nodiscard]] Bucket whole() const;
  [[nodiscard]] Point last() const { return last_; }

  std::optional<Point> best;

 private:
  std::vector<Bucket> buckets_;
  std::int64_t rows_per_bucket_ = 1;
  Point last_;
};

using Curves = std::map<std::string, Curve, std::less<>>;

/// A curve for each key of `metrics.jsonl`. Malformed lines are skipped.
Curves read_curves(const std::filesystem::path& file, std::optional<std::int64_t> best_step);

/// The leading `step` of a row in `metrics.jsonl` or `samples.jsonl`.
std::optional<std::int64_t> step_of_row(std::string_view line);

}  // namespace lockstep

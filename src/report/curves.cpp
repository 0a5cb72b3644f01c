#include "curves.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <fstream>
#include <utility>

namespace lockstep {
namespace {

/// About one for each pixel of the widest plot.
constexpr std::size_t kMaxBuckets = 1024;

/// Reads a flat object of numbers and nulls, which is all that the log holds. The whole log is read
/// at each evaluation, so no tree is built.
class RowScanner {
 public:
  explicit RowScanner(std::string_view line) : rest_(line) {}

  bool take(std::string_view token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  std::optional<std::int64_t> leading_step() {
    return take("{") && key() == "step" ? number<std::int64_t>() : std::nullopt;
  }

  std::optional<std::string_view> key() {
    if (!take("\"")) return std::nullopt;
    const std::string_view name = rest_.substr(0, rest_.find('"'));
    rest_.remove_prefix(name.size());
    return take("\"") && take(":") ? std::optional(name) : std::nullopt;
  }

  template <class T>
  std::optional<T> number() {
    skip_spaces();
    T value{};
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc()) return std::nullopt;
    rest_.remove_prefix(end - rest_.data());
    return value;
  }

 private:
  void skip_spaces() {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
  }

  std::string_view rest_;
};

using Fields = std::vector<std::pair<std::string_view, double>>;

/// False if the row is truncated.
bool read_fields(RowScanner& row, Fields& fields) {
  fields.clear();
  while (row.take(",")) {
    const std::optional<std::string_view> key = row.key();
    const std::optional<double> value = row.take("null") ? NAN : row.number<double>();
    if (!key || !value) return false;
    fields.emplace_back(*key, *value);
  }
  return row.take("}");
}

}  // namespace

void Bucket::merge(const Bucket& later) {
  if (later.finite > 0) {
    if (finite == 0 || later.low.value < low.value) low = later.low;
    if (finite == 0 || later.high.value > high.value) high = later.high;
    sum = {sum.step + later.sum.step, sum.value + later.sum.value};
  }
  rows += later.rows;
  finite += later.finite;
  if (!gap) gap = later.gap;
}

Point Bucket::mean() const {
  const auto count = static_cast<double>(finite);
  return {sum.step / count, std::clamp(sum.value / count, low.value, high.value)};
}

void Curve::add(Point point) {
  last_ = point;
  Bucket row = {.rows = 1, .gap = point.step};
  if (std::isfinite(point.value)) {
    // Leaves room for sums, differences and round axis limits.
    point.value = std::clamp(point.value, -1e290, 1e290);
    row = {.rows = 1, .finite = 1, .low = point, .high = point, .sum = point};
  }
  if (!buckets_.empty() && buckets_.back().rows < rows_per_bucket_) {
    buckets_.back().merge(row);
    return;
  }
  if (buckets_.size() == kMaxBuckets) {
    for (std::size_t i = 0; i < kMaxBuckets / 2; ++i) {
      buckets_[i] = buckets_[2 * i];
      buckets_[i].merge(buckets_[(2 * i) + 1]);
    }
    buckets_.resize(kMaxBuckets / 2);
    rows_per_bucket_ *= 2;
  }
  buckets_.push_back(row);
}

Bucket Curve::whole() const {
  Bucket all;
  for (const Bucket& bucket : buckets_) all.merge(bucket);
  return all;
}

Curves read_curves(const std::filesystem::path& file, std::optional<std::int64_t> best_step) {
  Curves curves;
  Fields fields;
  // Not mmap: the pages of a long log would count towards the run's peak RSS.
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    RowScanner row(line);
    const std::optional<std::int64_t> step = row.leading_step();
    if (!step || *step < 0 || !read_fields(row, fields)) continue;
    for (const auto& [key, value] : fields) {
      auto found = curves.find(key);
      if (found == curves.end()) found = curves.emplace(key, Curve()).first;
      const Point point = {static_cast<double>(*step), value};
      found->second.add(point);
      if (step == best_step) found->second.best = point;
    }
  }
  return curves;
}

std::optional<std::int64_t> step_of_row(std::string_view line) {
  return RowScanner(line).leading_step();
}

}  // namespace lockstep

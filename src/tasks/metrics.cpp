#include "lockstep/tasks/metrics.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <tuple>
#include <vector>

#include "lockstep/data/detail/relevance.h"

namespace lockstep {
namespace {

constexpr std::size_t kCutoff = 10;

bool varies(std::span<const double> values) {
  const bool finite = std::ranges::all_of(values, [](double x) { return std::isfinite(x); });
  return finite && std::ranges::adjacent_find(values, std::not_equal_to()) != values.end();
}

double mean(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

/// Calls `visit(begin, end)` for each run of indices with one key.
template <class Key, class Visit>
void for_each_run(std::size_t size, const Key& key, const Visit& visit) {
  for (std::size_t begin = 0, end = 0; begin < size; begin = end) {
    while (end < size && key(end) == key(begin)) ++end;
    visit(begin, end);
  }
}

std::vector<double> ranks_of(std::span<const double> values) {
  std::vector<std::size_t> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t i) { return values[i]; });
  std::vector<double> ranks(values.size());
  for_each_run(
      order.size(), [&](std::size_t i) { return values[order[i]]; },
      [&](std::size_t begin, std::size_t end) {
        for (std::size_t i = begin; i < end; ++i)
          ranks[order[i]] = static_cast<double>(begin + end) / 2;
      });
  return ranks;
}

// The functions below take one query's candidates, best score first.
using Ranked = std::span<const Candidate>;

bool is_relevant(const Candidate& candidate) { return candidate.label >= kRelevantLabel; }

double relevant_in_top(Ranked ranked, std::size_t count) {
  return static_cast<double>(
      std::ranges::count_if(ranked.first(std::min(count, ranked.size())), is_relevant));
}

double discount(std::size_t index) { return index < kCutoff ? 1 / std::log2(index + 2) : 0; }

double reciprocal_rank(Ranked ranked) {
  const auto index =
      static_cast<std::size_t>(std::ranges::find_if(ranked, is_relevant) - ranked.begin());
  return index < kCutoff ? 1 / static_cast<double>(index + 1) : 0;
}

double ndcg(Ranked ranked) {
  std::vector<double> gains;
  for (const Candidate& candidate : ranked) gains.push_back(candidate.label);
  double gained = 0;
  for_each_run(
      ranked.size(), [&](std::size_t i) { return ranked[i].score; },
      [&](std::size_t begin, std::size_t end) {
        const double shared = mean(std::span(gains).subspan(begin, end - begin));
        for (std::size_t i = begin; i < end; ++i) gained += shared * discount(i);
      });
  std::ranges::sort(gains, std::greater());
  double ideal = 0;
  for (std::size_t i = 0; i < gains.size(); ++i) ideal += gains[i] * discount(i);
  return gained / ideal;
}

double average_precision(Ranked ranked) {
  double found = 0;
  double sum = 0;
  for_each_run(
      ranked.size(), [&](std::size_t i) { return ranked[i].score; },
      [&](std::size_t begin, std::size_t end) {
        const double here = relevant_in_top(ranked.subspan(begin), end - begin);
        found += here;
        sum += here * found / static_cast<double>(end);
      });
  return sum / found;
}

}  // namespace

double pearson(std::span<const double> x, std::span<const double> y) {
  if (!varies(x) || !varies(y)) return NAN;
  const double x_mean = mean(x);
  const double y_mean = mean(y);
  double xy = 0;
  double xx = 0;
  double yy = 0;
  for (std::size_t i = 0; i < x.size(); ++i) {
    xy += (x[i] - x_mean) * (y[i] - y_mean);
    xx += (x[i] - x_mean) * (x[i] - x_mean);
    yy += (y[i] - y_mean) * (y[i] - y_mean);
  }
  return std::clamp(xy / std::sqrt(xx) / std::sqrt(yy), -1.0, 1.0);
}

double spearman(std::span<const double> x, std::span<const double> y) {
  return varies(x) && varies(y) ? pearson(ranks_of(x), ranks_of(y)) : NAN;
}

double accuracy(std::span<const int> predicted, std::span<const int> actual) {
  double right = 0;
  for (std::size_t i = 0; i < actual.size(); ++i) right += predicted[i] == actual[i] ? 1 : 0;
  return right / static_cast<double>(actual.size());
}

double macro_f1(std::span<const int> predicted, std::span<const int> actual) {
  struct Counts {
    double right = 0, mentions = 0;
  };
  std::map<int, Counts> classes;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    ++classes[predicted[i]].mentions;
    ++classes[actual[i]].mentions;
    if (predicted[i] == actual[i]) ++classes[actual[i]].right;
  }
  double sum = 0;
  for (const auto& [label, counts] : classes) sum += 2 * counts.right / counts.mentions;
  return sum / static_cast<double>(classes.size());
}

RankingMetrics ranking_metrics(std::span<const Candidate> candidates) {
  if (std::ranges::any_of(candidates, [](const Candidate& c) { return std::isnan(c.score); })) {
    return {NAN, NAN, NAN, NAN, NAN, NAN};
  }
  std::vector<Candidate> sorted(candidates.begin(), candidates.end());
  std::ranges::sort(sorted, {},
                    [](const Candidate& c) { return std::tuple(c.query, -c.score, c.label); });
  std::vector<Ranked> queries;
  for_each_run(
      sorted.size(), [&](std::size_t i) { return sorted[i].query; },
      [&](std::size_t begin, std::size_t end) {
        const Ranked ranked = Ranked(sorted).subspan(begin, end - begin);
        if (std::ranges::any_of(ranked, is_relevant)) queries.push_back(ranked);
      });
  const auto over_queries = [&](const auto& metric) {
    std::vector<double> values(queries.size());
    std::ranges::transform(queries, values.begin(), metric);
    return mean(values);
  };
  const auto recall = [&](std::size_t count) {
    return over_queries([count](Ranked ranked) {
      return relevant_in_top(ranked, count) / relevant_in_top(ranked, ranked.size());
    });
  };
  return {over_queries(reciprocal_rank),
          over_queries(ndcg),
          over_queries(average_precision),
          recall(1),
          recall(5),
          recall(kCutoff)};
}

}  // namespace lockstep

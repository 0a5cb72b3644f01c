#pragma once

#include <cstdint>
#include <span>

// Every metric that is undefined for its input is NaN.

namespace lockstep {

double pearson(std::span<const double> x, std::span<const double> y);
/// Ties share their mean rank.
double spearman(std::span<const double> x, std::span<const double> y);

double accuracy(std::span<const int> predicted, std::span<const int> actual);
/// The mean over the classes that occur on either side.
double macro_f1(std::span<const int> predicted, std::span<const int> actual);

struct Candidate {
  std::uint64_t query = 0;
  double score = 0;
  /// 0 or more: the gain in nDCG. For the other metrics, 0.5 or more is relevant.
  double label = 0;
};

struct RankingMetrics {
  double mrr_at_10, ndcg_at_10, map, recall_at_1, recall_at_5, recall_at_10;
};

/// Means over the queries that have a relevant candidate. The order of the input never counts:
/// nDCG and MAP treat tied scores as scikit-learn does, and MRR and recall rank relevant ones last.
RankingMetrics ranking_metrics(std::span<const Candidate> candidates);

}  // namespace lockstep

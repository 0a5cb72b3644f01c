#include "list_losses.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/softplus.h>

#include <cmath>
#include <numbers>

#include "lockstep/data/detail/relevance.h"

namespace lockstep {
namespace {

/// Each positive's cross-entropy against the negatives, on logits of 10 sigmoid(score).
ListLosses multiple_negatives(const PaddedLists& lists) {
  constexpr double kScale = 10;
  const at::Tensor positive = lists.labels.ge(kRelevantLabel).to(lists.scores.dtype());
  const at::Tensor unit = lists.scores.sigmoid();
  const at::Tensor odds = unit.mul(kScale).exp();
  const at::Tensor negative_odds = odds.mul(lists.real).mul_(positive.neg().add_(1));
  const at::Tensor against = negative_odds.sum(1, /*keepdim=*/true);
  const at::Tensor inverse_totals = positive.div(odds.add(against));
  const at::Tensor d_logits =
      negative_odds.mul(inverse_totals.sum(1, /*keepdim=*/true)).sub_(inverse_totals.mul(against));
  return {against.div(odds).log1p_().mul_(positive).sum(),
          d_logits.mul_(unit).mul_(lists.scores.neg().sigmoid_()).mul_(kScale)};
}

/// [queries, i, j]: x[i] - x[j]
at::Tensor differences(const at::Tensor& x) { return x.unsqueeze(2).sub(x.unsqueeze(1)); }

/// Each value's place in its list, the highest being 1. Of equal ones, the earlier comes first.
at::Tensor places(const at::Tensor& values, const at::Tensor& real) {
  const at::Tensor leads = differences(values);
  const at::Tensor order = at::arange(values.size(1), values.options()).unsqueeze(0);
  const at::Tensor behind =
      leads.lt(0).logical_or_(leads.eq(0).logical_and_(differences(order).gt(0)));
  return behind.logical_and_(real.unsqueeze(1))
      .sum(2, /*keepdim=*/false, values.scalar_type())
      .add_(1);
}

at::Tensor discounts(const at::Tensor& place) { return place.add(1).log2_().reciprocal_(); }

constexpr double kLambdaEpsilon = 1e-10;

/// NDCGLoss2++: how much it matters that i comes before j.
at::Tensor lambda_weights(const PaddedLists& lists) {
  constexpr double kMu = 10;
  // Not exp2, whose CUDA kernel ATen compiles at run time.
  const at::Tensor gains = lists.labels.clamp_min(0).mul_(std::numbers::ln2).expm1_();
  const at::Tensor ideal =
      gains.mul(discounts(places(lists.labels, lists.real))).sum(1, /*keepdim=*/true);
  const at::Tensor place = places(lists.scores, lists.real);
  const at::Tensor apart = differences(place).abs_().clamp_min_(1);
  return discounts(apart)
      .sub_(discounts(apart.add(1)))
      .mul_(kMu)
      .add_(differences(discounts(place)).abs_())
      .mul_(differences(gains.div(ideal.clamp_min(kLambdaEpsilon))).abs_());
}

/// -log2 sigmoid(s[i] - s[j]), weighted, for each pair whose labels have that order. A probability
/// is at least the epsilon, both before and after it is raised to its weight.
ListLosses pairwise(const PaddedLists& lists, const at::Tensor& weights) {
  const double most = -std::log(kLambdaEpsilon);
  const at::Tensor counted = differences(lists.labels)
                                 .gt(0)
                                 .logical_and_(lists.real.unsqueeze(1))
                                 .logical_and_(lists.real.unsqueeze(2));
  const at::Tensor lags = differences(lists.scores).neg_();
  const at::Tensor surprise = at::softplus(lags);
  const at::Tensor weighted = surprise.clamp_max(most).mul_(weights);
  const at::Tensor slopes = lags.sigmoid_().mul_(weights).mul_(
      surprise.le(most).logical_and_(weighted.le(most)).logical_and_(counted));
  return {weighted.clamp_max_(most).mul_(counted).sum().mul_(std::numbers::log2e),
          slopes.sum(1).sub_(slopes.sum(2)).mul_(std::numbers::log2e)};
}

ListLosses listnet(const PaddedLists& lists) {
  const at::Tensor padding = lists.real.logical_not();
  const at::Tensor wanted = lists.labels.masked_fill(padding, -INFINITY).softmax(1);
  const at::Tensor predicted = lists.scores.masked_fill(padding, -INFINITY).log_softmax(1);
  return {predicted.masked_fill(padding, 0).mul_(wanted).sum().neg_(),
          predicted.exp().sub_(wanted)};
}

/// The labels are a teacher's scores, and the first document is the positive.
ListLosses margin_mse(const PaddedLists& lists) {
  const at::Tensor excess = lists.scores.sub(lists.labels);
  const at::Tensor errors = excess.sub(excess.narrow(1, 0, 1)).mul_(lists.real);
  const at::Tensor gradient = errors.mul(2);
  gradient.select(1, 0).sub_(gradient.sum(1));
  return {errors.square().sum(), gradient};
}

}  // namespace

ListLosses list_losses(PairLoss loss, const PaddedLists& lists) {
  if (loss == PairLoss::kMultipleNegatives) return multiple_negatives(lists);
  if (loss == PairLoss::kLambda) return pairwise(lists, lambda_weights(lists));
  if (loss == PairLoss::kRankNet) return pairwise(lists, lists.scores.new_ones({}));
  return loss == PairLoss::kListNet ? listnet(lists) : margin_mse(lists);
}

}  // namespace lockstep

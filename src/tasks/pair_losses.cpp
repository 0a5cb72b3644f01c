#include "pair_losses.h"

#include <ATen/ops/softplus.h>

#include <array>

#include "lockstep/ops/cross_entropy.h"

namespace lockstep {
namespace {

PairLosses binary_cross_entropy(const at::Tensor& logits, const at::Tensor& labels) {
  const at::Tensor column = labels.unsqueeze(1);
  return {at::softplus(logits).sub(logits.mul(column)).squeeze(1), logits.sigmoid().sub(column)};
}

PairLosses squared_error(const at::Tensor& logits, const at::Tensor& labels) {
  const at::Tensor error = logits.sub(labels.unsqueeze(1));
  return {error.square().squeeze(1), error.mul(2)};
}

PairLosses cross_entropy(const at::Tensor& logits, const at::Tensor& labels) {
  const at::Tensor gradient = logits.clone();
  return {
      reference::cross_entropy(gradient, labels.to(at::kLong), logits.size(1), logits.new_ones({})),
      gradient};
}

// In the order of PairLoss.
constexpr std::array kLosses = {
    PairLossSpec{.compute = binary_cross_entropy, .scores_with_sigmoid = true},
    PairLossSpec{.compute = squared_error, .is_regression = true},
    PairLossSpec{.compute = cross_entropy, .needs_classes = true},
    PairLossSpec{.scores_with_sigmoid = true},
    PairLossSpec{.scores_with_sigmoid = true},
    PairLossSpec{.scores_with_sigmoid = true},
    PairLossSpec{.scores_with_sigmoid = true},
    // A teacher's margins take logits to where a sigmoid no longer tells them apart.
    PairLossSpec{},
};

}  // namespace

const PairLossSpec& spec_of(PairLoss loss) { return kLosses.at(static_cast<std::size_t>(loss)); }

PairLosses pair_losses(PairLoss loss, std::optional<double> pos_weight, const at::Tensor& logits,
                       const at::Tensor& labels) {
  PairLosses losses = spec_of(loss).compute(logits, labels);
  if (!pos_weight) return losses;
  const at::Tensor more = labels.mul(*pos_weight - 1);
  const at::Tensor against = logits.neg();
  losses.each.addcmul_(more, at::softplus(against).squeeze(1));
  losses.gradient.addcmul_(more.unsqueeze(1), against.sigmoid(), -1);
  return losses;
}

}  // namespace lockstep

#include <algorithm>

#include "lockstep/ops/detail/chunks.h"
#include "lockstep/ops/ops.h"

// The update is computed in place, in the gradient's memory.

namespace lockstep::composed {
namespace {

struct Scalars {
  at::Tensor skip, newest_weight, gradient_factor;
};

/// Updates a moving average. `squares` come from the gradient before unscaling and clipping.
void track(const at::Tensor& average, const at::Tensor& squares, const Scalars& scalars) {
  const at::Tensor newest =
      squares.mul(scalars.gradient_factor.square()).add(AdafactorStep::kEpsilon);
  average.copy_(average.where(scalars.skip, average.lerp(newest, scalars.newest_weight)));
}

void normalize_vector(const AdafactorTensor& t, const Scalars& scalars) {
  track(t.column_averages, t.gradients.square(), scalars);
  t.gradients.mul_(scalars.gradient_factor).mul_(t.column_averages.rsqrt());
}

void normalize_matrix(const AdafactorTensor& t, const Scalars& scalars) {
  const at::Tensor& gradient = t.gradients;
  const at::Tensor& rows = t.row_averages;
  const at::Tensor& columns = t.column_averages;
  at::Tensor row_sums = rows.new_empty(rows.sizes());
  const at::Tensor column_sums = columns.new_zeros(columns.sizes());
  // In chunks, or squaring the embedding's gradient would take more memory than Adafactor's state.
  const std::int64_t chunk =
      std::max<std::int64_t>(1, chunk_elements(gradient.device()) / gradient.size(1));
  for (std::int64_t first = 0; first < gradient.size(0); first += chunk) {
    const at::Tensor squares = gradient.slice(0, first, first + chunk).square();
    row_sums.slice(0, first, first + chunk).copy_(squares.sum(1));
    column_sums.add_(squares.sum(0));
  }
  track(rows, row_sums.div(gradient.size(1)), scalars);
  track(columns, column_sums.div(gradient.size(0)), scalars);
  gradient.mul_(rows.div(rows.mean()).rsqrt().mul(scalars.gradient_factor).unsqueeze(1))
      .mul_(columns.rsqrt());
}

}  // namespace

AdafactorUpdate adafactor(const Ops& /*ops*/, const std::vector<AdafactorTensor>& tensors) {
  return [tensors](const AdafactorStep& step) {
    const Scalars scalars{step.skip.ne(0), step.count.pow(AdafactorStep::kDecayPower),
                          step.divisor.reciprocal()};
    const at::Tensor rate = step.skip.neg().add(1).mul(step.learning_rate);
    const at::Tensor decay = rate.mul(-step.weight_decay).add(1);
    for (const AdafactorTensor& t : tensors) {
      (t.row_averages.defined() ? normalize_matrix : normalize_vector)(t, scalars);
      const at::Tensor& change = t.gradients.masked_fill_(scalars.skip, 0);
      const at::Tensor clip =
          sum_of_squares(change.view(-1)).div(change.numel()).sqrt().clamp_min(1);
      if (t.decays && step.weight_decay > 0) t.values.mul_(decay);
      t.values.addcmul_(change, rate.div(clip), -1);
      if (t.operands.defined()) t.operands.copy_(t.values);
    }
  };
}

}  // namespace lockstep::composed

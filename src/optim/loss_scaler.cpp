#include "lockstep/optim/loss_scaler.h"

#include <ATen/ops/full.h>

namespace lockstep {

LossScaler::LossScaler(bool dynamic, at::Device device)
    : dynamic_(dynamic),
      scale_(at::full({}, dynamic ? kInitial : kLowest, at::device(device).dtype(at::kFloat))),
      good_steps_(scale_.new_zeros({})) {}

void LossScaler::update(const at::Tensor& skip) {
  if (!dynamic_) return;
  good_steps_.add_(1).masked_fill_(skip.ne(0), 0);
  const at::Tensor grow = good_steps_.ge(kGrowthInterval);
  scale_.mul_(grow.to(at::kFloat).add(1).sub(skip, 0.5)).clamp_min_(kLowest);
  good_steps_.masked_fill_(grow, 0);
}

std::vector<StateTensor> LossScaler::state() const {
  if (!dynamic_) return {};
  return {replicated("loss_scale", scale_), replicated("loss_scale_good_steps", good_steps_)};
}

}  // namespace lockstep

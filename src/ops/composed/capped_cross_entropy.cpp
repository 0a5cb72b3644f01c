#include "lockstep/ops/ops.h"

namespace lockstep::composed {

at::Tensor capped_cross_entropy(const Ops& ops, const at::Tensor& logits, const at::Tensor& targets,
                                std::int64_t classes, const at::Tensor& gradient_scale,
                                double cap) {
  const at::Tensor unit = logits.to(at::kFloat).div(cap).tanh_();
  const at::Tensor capped = unit.mul(cap);
  at::Tensor losses = ops.cross_entropy(capped, targets, classes, gradient_scale);
  if (gradient_scale.defined()) logits.copy_(capped.mul_(unit.square_().neg_().add_(1)));
  return losses;
}

}  // namespace lockstep::composed

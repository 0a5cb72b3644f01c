#include "lockstep/ops/cross_entropy.h"

namespace lockstep::reference {

at::Tensor cross_entropy(const at::Tensor& logits, const at::Tensor& targets, std::int64_t classes,
                         const at::Tensor& gradient_scale) {
  const at::Tensor real = logits.narrow(1, 0, classes);
  const at::Tensor log_probabilities = real.to(at::kFloat).log_softmax(1);
  const at::Tensor index = targets.unsqueeze(1);
  const at::Tensor picked = log_probabilities.gather(1, index);
  if (gradient_scale.defined()) {
    real.copy_(log_probabilities.exp_()
                   .scatter_(1, index, picked.expm1())
                   .mul_(gradient_scale.view({-1, 1})));
    logits.narrow(1, classes, logits.size(1) - classes).zero_();
  }
  return picked.neg().squeeze(1);
}

}  // namespace lockstep::reference

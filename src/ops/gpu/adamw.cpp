#include "lockstep/ops/adamw.h"

#include <ATen/ops/_fused_adamw.h>

namespace lockstep::gpu {

void adamw(const AdamTensors& tensors, const AdamStep& step) {
  if (tensors.values.empty()) return;
  const std::vector<at::Tensor> counts(tensors.values.size(), step.count);
  const arithmetic::AdamRates& rates = step.rates;
  at::_fused_adamw_(tensors.values, tensors.gradients, tensors.first, tensors.second, {}, counts,
                    rates.learning_rate, rates.beta1, rates.beta2, rates.weight_decay,
                    rates.epsilon, /*amsgrad=*/false, /*maximize=*/false, step.divisor, step.skip);
}

}  // namespace lockstep::gpu

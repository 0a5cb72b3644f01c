#include "lockstep/optim/clipping.h"

#include <ATen/ops/stack.h>

#include <vector>

namespace lockstep {

at::Tensor sum_of_squares(const at::Tensor& values) {
  // One long fp32 sum would lose the small terms.
  std::vector<at::Tensor> sums;
  for (const at::Tensor& chunk : values.split(chunk_elements(values.device())))
    sums.push_back(chunk.dot(chunk));
  return sums.size() == 1 ? sums[0] : at::stack(sums).sum();
}

at::Tensor clipping_divisor(const at::Tensor& norm, double max_norm) {
  // The 1e-6 is that of PyTorch's clip_grad_norm_.
  return max_norm > 0 ? norm.add(1e-6).div(max_norm).clamp_min(1) : norm.new_ones({});
}

}  // namespace lockstep

#include "lockstep/optim/clipping.h"

namespace lockstep {

at::Tensor clipping_divisor(const at::Tensor& norm, double max_norm) {
  // The 1e-6 is that of PyTorch's clip_grad_norm_.
  return max_norm > 0 ? norm.add(1e-6).div(max_norm).clamp_min(1) : norm.new_ones({});
}

}  // namespace lockstep

#include "lockstep/ops/norm.h"

#include <ATen/ops/_fused_rms_norm.h>
#include <ATen/ops/_fused_rms_norm_backward.h>

// Only RMSNorm needs this: the reference LayerNorm is already one fused ATen kernel.

namespace lockstep::gpu {
namespace {

NormResult norm_forward(const NormProblem& p) {
  if (p.is_layer_norm()) return reference::norm().forward(p);
  auto [y, inverse_std] = at::_fused_rms_norm(p.x, p.weight.sizes(), p.weight, p.epsilon);
  return {y, {{}, inverse_std}};
}

NormGradients norm_backward(const NormProblem& p, const NormStatistics& statistics,
                            const at::Tensor& dy, const at::Tensor& addend) {
  if (p.is_layer_norm()) return reference::norm().backward(p, statistics, dy, addend);
  auto [dx, d_weight] = at::_fused_rms_norm_backward(
      dy, p.x, p.weight.sizes(), statistics.inverse_std, p.weight, {true, true});
  return {addend.defined() ? dx.add_(addend) : dx, d_weight};
}

}  // namespace

NormOp norm() { return {norm_forward, norm_backward}; }

}  // namespace lockstep::gpu

#include "lockstep/ops/ops.h"

namespace lockstep::composed {
namespace {

/// Upcasts to fp32, which the fused kernels compute in.
at::Tensor with_bias(const at::Tensor& x, const at::Tensor& bias) {
  return bias.defined() ? x.add(bias) : x.to(at::kFloat).contiguous();
}

at::Tensor mlp_activation_forward(const Ops& ops, const MlpActivation& p) {
  const at::Tensor x = with_bias(p.x, p.x_bias);
  const at::Tensor y = p.factor.defined() ? ops.activation.gated_forward(
                                                p.kind, x, with_bias(p.factor, p.factor_bias))
                                          : ops.activation.forward(p.kind, x);
  return y.to(p.x.scalar_type());
}

void mlp_activation_backward(const Ops& ops, const MlpActivation& p, const at::Tensor& dy,
                             const MlpActivationGradients& gradients, bool restore_y) {
  const at::Tensor y = restore_y ? mlp_activation_forward(ops, p) : at::Tensor();
  const at::Tensor x = with_bias(p.x, p.x_bias);
  const at::Tensor dy_fp32 = with_bias(dy, {});
  GatedGradients d;
  if (p.factor.defined()) {
    d = ops.activation.gated_backward(p.kind, x, with_bias(p.factor, p.factor_bias), dy_fp32);
    gradients.factor.copy_(d.factor);
    gradients.factor_bias.write_row_sum(d.factor);
  } else {
    d.x = ops.activation.backward(p.kind, x, dy_fp32);
  }
  gradients.x.copy_(d.x);
  gradients.x_bias.write_row_sum(d.x);
  if (restore_y) dy.copy_(y);
}

}  // namespace

MlpActivationOp mlp_activation() { return {mlp_activation_forward, mlp_activation_backward}; }

}  // namespace lockstep::composed

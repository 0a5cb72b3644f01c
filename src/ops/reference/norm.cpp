#include "lockstep/ops/norm.h"

#include <ATen/ops/native_layer_norm.h>
#include <ATen/ops/native_layer_norm_backward.h>

namespace lockstep::reference {
namespace {

NormResult norm_forward(const NormProblem& p) {
  if (p.is_layer_norm()) {
    auto [y, mean, inverse_std] =
        at::native_layer_norm(p.x, p.weight.sizes(), p.weight, p.bias, p.epsilon);
    return {y, {mean, inverse_std}};
  }
  const at::Tensor inverse_std = p.x.square().mean(1, /*keepdim=*/true).add(p.epsilon).rsqrt();
  return {p.x.mul(inverse_std).mul(p.weight), {{}, inverse_std}};
}

NormGradients norm_backward(const NormProblem& p, const NormStatistics& statistics,
                            const at::Tensor& dy, const at::Tensor& addend) {
  NormGradients d;
  if (p.is_layer_norm()) {
    std::tie(d.x, d.weight, d.bias) = at::native_layer_norm_backward(
        dy, p.x, p.weight.sizes(), statistics.mean, statistics.inverse_std, p.weight, p.bias,
        {true, true, p.bias.defined()});
  } else {
    const at::Tensor unit = p.x.mul(statistics.inverse_std);
    const at::Tensor d_unit = dy.mul(p.weight);
    d.x = d_unit.sub(unit.mul(d_unit.mul(unit).mean(1, /*keepdim=*/true)))
              .mul(statistics.inverse_std);
    d.weight = dy.mul(unit).sum(0);
  }
  if (addend.defined()) d.x.add_(addend);
  return d;
}

}  // namespace

NormOp norm() { return {norm_forward, norm_backward}; }

}  // namespace lockstep::reference

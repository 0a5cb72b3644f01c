#include "lockstep/ops/ops.h"

namespace lockstep::composed {
namespace {

/// Reshapes to fp32 [rows * heads, head size].
at::Tensor head_rows(const at::Tensor& x) {
  return x.to(at::kFloat).contiguous().view({-1, x.size(2)});
}

NormProblem norm_of(const QkvProblem& p, const at::Tensor& x, const HeadNorm& norm) {
  return {head_rows(x), norm.weight, norm.bias, p.epsilon};
}

/// `Ops::rotary` takes contiguous tensors only.
void rotate(const Ops& ops, const at::Tensor& x, const RotaryAngles& angles, bool back) {
  const at::Tensor dense = x.contiguous();
  ops.rotary(dense, angles, back);
  x.copy_(dense);
}

at::Tensor forward_part(const Ops& ops, const QkvProblem& p, const at::Tensor& x,
                        const HeadNorm& norm) {
  const at::Tensor y = p.has_norm() ? ops.norm.forward(norm_of(p, x, norm)).y.view(x.sizes()) : x;
  rotate(ops, y, p.angles, /*back=*/false);
  return y.to(x.scalar_type());
}

Qkv qkv_forward(const Ops& ops, const QkvProblem& p) {
  if (!p.has_rope()) return p.projected;
  return {forward_part(ops, p, p.projected.q, p.query_norm),
          forward_part(ops, p, p.projected.k, p.key_norm), p.projected.v};
}

at::Tensor backward_part(const Ops& ops, const QkvProblem& p, const at::Tensor& x,
                         const HeadNorm& norm, const at::Tensor& dy, const QkvSlots::Part& slots) {
  if (!p.has_rope()) return dy;
  at::Tensor rotated = dy.to(at::kFloat);
  rotate(ops, rotated, p.angles, /*back=*/true);
  if (!p.has_norm()) return rotated;
  const NormProblem problem = norm_of(p, x, norm);
  const NormGradients d =
      ops.norm.backward(problem, ops.norm.forward(problem).statistics, head_rows(rotated), {});
  slots.norm_weight.write(d.weight);
  slots.norm_bias.write(d.bias);
  return d.x.view(x.sizes());
}

void qkv_backward(const Ops& ops, const QkvProblem& p, const Qkv& from, const Qkv& to,
                  const QkvSlots& slots) {
  const auto store = [](const at::Tensor& place, const at::Tensor& d, const QkvSlots::Part& part) {
    place.copy_(d);
    part.bias.write_row_sum(d);
  };
  store(to.q, backward_part(ops, p, p.projected.q, p.query_norm, from.q, slots.q), slots.q);
  store(to.k, backward_part(ops, p, p.projected.k, p.key_norm, from.k, slots.k), slots.k);
  store(to.v, from.v, slots.v);
}

}  // namespace

QkvOp qkv() { return {qkv_forward, qkv_backward}; }

}  // namespace lockstep::composed

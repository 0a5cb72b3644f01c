#include "lockstep/ops/ops.h"

namespace lockstep::composed {
namespace {

ResidualNormResult residual_norm_forward(const Ops& ops, const ResidualNormProblem& p) {
  NormProblem norm = p.norm;
  if (p.branch.defined()) {
    norm.x =
        p.mask.rate == 0 ? norm.x.add(p.branch) : ops.dropout(p.branch, p.mask, norm.x, at::kFloat);
  }
  const auto [y, statistics] = ops.norm.forward(norm);
  return {norm.x, y.to(p.dtype), p.y_fp32 ? y : at::Tensor(), statistics};
}

ResidualGradient residual_norm_backward(const Ops& ops, const ResidualNormBackward& p) {
  const NormGradients d = ops.norm.backward(p.norm, p.statistics, p.whole_dy(), p.later.fp32());
  p.weight.write(d.weight);
  p.bias.write(d.bias);
  if (!p.has_branch) return {d.x, {}};
  const at::Tensor branch = p.mask.rate == 0 ? d.x : ops.dropout(d.x, p.mask, {}, at::kFloat);
  p.branch_bias.write_row_sum(branch);
  return {d.x, branch.to(p.dtype)};
}

}  // namespace

ResidualNormOp residual_norm() { return {residual_norm_forward, residual_norm_backward}; }

}  // namespace lockstep::composed

#include "lockstep/models/layers.h"

#include "lockstep/models/detail/hidden.h"

namespace lockstep {

Norm::Norm(Parameters& parameters, const Architecture& model, const std::string& name,
           std::int64_t size)
    : weight_(&parameters.add(name + ".weight", {size}, ParameterRole::kNormScale)),
      bias_(model.rms_norm ? nullptr
                           : &parameters.add(name + ".bias", {size}, ParameterRole::kBias)),
      epsilon_(model.norm_epsilon) {}

NormProblem Norm::problem(const at::Tensor& x) const {
  return {x.to(at::kFloat).contiguous(), weight_->value,
          bias_ != nullptr ? bias_->value : at::Tensor(), epsilon_};
}

ResidualNormResult Norm::run(const ResidualNormProblem& problem, Pass& pass) const {
  ResidualNormResult result = pass.ops->fused_in_use().residual_norm.forward(*pass.ops, problem);
  pass.keep(result.sum);
  pass.keep(result.statistics.inverse_std);
  pass.keep(result.statistics.mean);
  return result;
}

ResidualGradient Norm::run_backward(ResidualNormBackward& d, Pass& pass) const {
  d.statistics = {pass.take(), pass.take()};
  d.norm = problem(pass.take());
  d.weight = claim_slot(weight_);
  d.bias = claim_slot(bias_);
  return pass.ops->fused_in_use().residual_norm.backward(*pass.ops, d);
}

void Norm::skip_backward(Pass& pass) { pass.kept.resize(pass.kept.size() - 3); }

at::Tensor Norm::forward(const at::Tensor& x, Pass& pass) const {
  return run({problem(x)}, pass).y;
}

at::Tensor Norm::backward(const at::Tensor& dy, Pass& pass, const at::Tensor& addend) const {
  ResidualNormBackward d{.wide_dy = dy.to(at::kFloat).contiguous(), .later = {addend}};
  return run_backward(d, pass).residual;
}

ResidualNormResult Norm::add_and_normalize(const Hidden& x, Pass& pass, bool wide_y) const {
  return run({problem(x.residual), x.pending, x.dropout.mask(pass.rows_of(x.residual), pass),
              weight_->product_dtype, wide_y},
             pass);
}

ResidualGradient Norm::add_and_normalize_backward(ResidualNormBackward d,
                                                  const std::optional<Branch>& pending,
                                                  Pass& pass) const {
  d.dtype = weight_->product_dtype;
  if (pending) {
    d.has_branch = true;
    d.mask = pending->dropout.mask(pass.rows_of(d.dy.defined() ? d.dy : d.wide_dy), pass);
    d.branch_bias = claim_slot(pending->bias);
  }
  return run_backward(d, pass);
}

at::Tensor Embedding::forward(const at::Tensor& ids) const {
  return table_->value.index_select(0, ids).to(at::kFloat);
}

void Embedding::backward(const at::Tensor& ids, const at::Tensor& dy) const {
  if (!table_->claim_gradient()) table_->gradient.zero_();
  // Not by clearing the row: a tied head has written its own gradient there.
  table_->gradient.index_add_(
      0, ids, padding_ < 0 ? dy : dy.mul(ids.ne(padding_).to(at::kFloat).unsqueeze(1)));
}

at::Tensor Dropout::apply(const at::Tensor& x, const Rows& rows, const Pass& pass,
                          at::ScalarType dtype) const {
  const DropoutMask dropped = mask(rows, pass);
  return dropped.rate == 0 ? x.to(dtype) : pass.ops->dropout(x, dropped, {}, dtype);
}

at::Tensor Dropout::add_to(const at::Tensor& residual, const at::Tensor& x, const Rows& rows,
                           const Pass& pass) const {
  const DropoutMask dropped = mask(rows, pass);
  return dropped.rate == 0 ? residual.add(x) : pass.ops->dropout(x, dropped, residual, at::kFloat);
}

at::Tensor Nonlinearity::forward(const at::Tensor& x, Pass& pass) const {
  pass.keep(x);
  return pass.ops->activation.forward(kind, x);
}

at::Tensor Nonlinearity::backward(const at::Tensor& dy, Pass& pass) const {
  return pass.ops->activation.backward(kind, pass.take(), dy);
}

}  // namespace lockstep

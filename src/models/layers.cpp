#include "lockstep/models/layers.h"

namespace lockstep {

Norm::Norm(Parameters& parameters, const Architecture& model, const std::string& name,
           std::int64_t size)
    : weight_(&parameters.add(name + ".weight", {size}, ParameterRole::kNormScale)),
      bias_(model.rms_norm ? nullptr
                           : &parameters.add(name + ".bias", {size}, ParameterRole::kBias)),
      epsilon_(model.norm_epsilon) {}

NormProblem Norm::problem(const at::Tensor& x) const {
  return {x.to(at::kFloat), weight_->value, bias_ != nullptr ? bias_->value : at::Tensor(),
          epsilon_};
}

at::Tensor Norm::forward(const at::Tensor& x, Pass& pass) const {
  const NormResult result = pass.ops->norm.forward(problem(x));
  pass.keep(x);
  pass.keep(result.statistics.inverse_std);
  pass.keep(result.statistics.mean);
  return result.y;
}

at::Tensor Norm::backward(const at::Tensor& dy, Pass& pass, const at::Tensor& addend) const {
  const NormStatistics statistics{pass.take(), pass.take()};
  const NormGradients d =
      pass.ops->norm.backward(problem(pass.take()), statistics, dy.to(at::kFloat), addend);
  weight_->add_gradient(d.weight);
  if (bias_ != nullptr) bias_->add_gradient(d.bias);
  return d.x;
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

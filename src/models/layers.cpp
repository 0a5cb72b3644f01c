#include "lockstep/models/layers.h"

#include <ATen/ops/native_layer_norm.h>
#include <ATen/ops/native_layer_norm_backward.h>

namespace lockstep {

Linear::Linear(Parameters& parameters, const std::string& name, std::int64_t in, std::int64_t out,
               const LinearOptions& options)
    : weight_(&parameters.add(name + ".weight",
                              options.transposed ? std::vector{in, out} : std::vector{out, in},
                              ParameterRole::kMatrix, options.init_std)),
      bias_(options.bias ? &parameters.add(name + ".bias", {out}, ParameterRole::kBias) : nullptr),
      transposed_(options.transposed) {}

at::Tensor Linear::forward(const at::Tensor& x, Pass& pass) const {
  const at::Tensor input = x.to(dtype());
  const at::Tensor weight = transposed_ ? weight_->operand : weight_->operand.t();  // [in, out]
  at::Tensor y = input.new_empty({x.size(0), weight.size(1)});
  pass.ops->matmul(y, input, weight, bias_ != nullptr ? bias_->operand : at::Tensor());
  pass.keep(input);
  return y;
}

at::Tensor Linear::backward(const at::Tensor& dy, Pass& pass, const at::Tensor& sum) const {
  const at::Tensor x = pass.take();
  const at::Tensor d_out = dy.to(dtype());
  const at::Tensor earlier = weight_->claim_gradient() ? weight_->gradient : at::Tensor();
  if (transposed_) {
    pass.ops->matmul(weight_->gradient, x.t(), d_out, earlier);
  } else {
    pass.ops->matmul(weight_->gradient, d_out.t(), x, earlier);
  }
  if (bias_ != nullptr) bias_->add_gradient(d_out.sum(0, /*keepdim=*/false, at::kFloat));
  at::Tensor dx = sum.defined() ? sum : x.new_empty(x.sizes());
  pass.ops->matmul(dx, d_out, transposed_ ? weight_->operand.t() : weight_->operand, sum);
  return dx;
}

LayerNorm::LayerNorm(Parameters& parameters, const std::string& name, std::int64_t size,
                     double epsilon)
    : weight_(&parameters.add(name + ".weight", {size}, ParameterRole::kNormScale)),
      bias_(&parameters.add(name + ".bias", {size}, ParameterRole::kBias)),
      epsilon_(epsilon) {}

at::Tensor LayerNorm::forward(const at::Tensor& x, Pass& pass) const {
  auto [y, mean, inverse_std] =
      at::native_layer_norm(x, weight_->shape, weight_->value, bias_->value, epsilon_);
  pass.keep(x);
  pass.keep(mean);
  pass.keep(inverse_std);
  return y;
}

at::Tensor LayerNorm::backward(const at::Tensor& dy, Pass& pass) const {
  const at::Tensor inverse_std = pass.take();
  const at::Tensor mean = pass.take();
  auto [dx, d_weight, d_bias] =
      at::native_layer_norm_backward(dy.to(at::kFloat), pass.take(), weight_->shape, mean,
                                     inverse_std, weight_->value, bias_->value, {true, true, true});
  weight_->add_gradient(d_weight);
  bias_->add_gradient(d_bias);
  return dx;
}

at::Tensor Embedding::forward(const at::Tensor& ids) const {
  return table_->value.index_select(0, ids);
}

void Embedding::backward(const at::Tensor& ids, const at::Tensor& dy) const {
  if (!table_->claim_gradient()) table_->gradient.zero_();
  table_->gradient.index_add_(0, ids, dy);
  if (frozen_row_ >= 0 && frozen_row_ < table_->shape[0]) table_->gradient[frozen_row_].zero_();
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

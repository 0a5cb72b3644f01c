#include "lockstep/models/linear.h"

#include "lockstep/base/hash.h"

namespace lockstep {
namespace {

/// a b + addend, in `sum` where that is given.
at::Tensor product(const Pass& pass, const at::Tensor& a, const at::Tensor& b,
                   const at::Tensor& sum = {}, const at::Tensor& bias = {}) {
  at::Tensor out = sum.defined() ? sum : a.new_empty({a.size(0), b.size(1)});
  pass.ops->matmul(out, a, b, sum.defined() ? sum : bias);
  return out;
}

/// Adds the transpose of `a` times `b` to a matrix's gradient.
void write_gradient(const Pass& pass, Parameter& matrix, const at::Tensor& a, const at::Tensor& b) {
  pass.ops->matmul(matrix.gradient, a.t(), b,
                   matrix.claim_gradient() ? matrix.gradient : at::Tensor());
}

/// A layer sees all rows or the output rows. Where they are as many, they are the same.
const Rows& rows_of(const at::Tensor& x, const Pass& pass) {
  return x.size(0) == pass.batch->tokens.size(0) ? pass.batch->rows : pass.batch->outputs;
}

}  // namespace

Linear::Linear(Parameters& parameters, const Architecture& model, const std::string& name,
               std::int64_t in, std::int64_t out, const LinearOptions& options)
    : weight_(&parameters.add(
          name + ".weight", model.transposed_weights ? std::vector{in, out} : std::vector{out, in},
          ParameterRole::kMatrix, options.init_std)),
      bias_(options.bias ? &parameters.add(name + ".bias", {out}, ParameterRole::kBias) : nullptr),
      transposed_(model.transposed_weights) {
  if (!model.lora || !model.lora->targets.contains(name)) return;
  const Lora& lora = *model.lora;
  weight_->adaptation = {
      &parameters.add(name + ".lora_A.weight", {lora.rank, in}, ParameterRole::kAdapterDown),
      &parameters.add(name + ".lora_B.weight", {out, lora.rank}, ParameterRole::kAdapterUp),
      lora.scale(), transposed_};
  // The top bit keeps these sites apart from the model's own.
  adapter_dropout_ = {static_cast<std::uint32_t>(hash64(name)) | (1U << 31U), lora.dropout};
}

at::Tensor Linear::forward(const at::Tensor& x, Pass& pass) const {
  const at::Tensor input = x.to(dtype());
  at::Tensor y = product(pass, input, transposed_ ? weight_->operand : weight_->operand.t(), {},
                         bias_ != nullptr ? bias_->operand.to(dtype()) : at::Tensor());
  if (!weight_->frozen) pass.keep(input);
  if (weight_->adaptation) add_adapter(input, y, pass);
  return y;
}

at::Tensor Linear::backward(const at::Tensor& dy, Pass& pass, const at::Tensor& sum) const {
  const at::Tensor d_out = dy.to(dtype());
  if (!weight_->frozen) {
    const at::Tensor x = pass.take();
    write_gradient(pass, *weight_, transposed_ ? x : d_out, transposed_ ? d_out : x);
    if (bias_ != nullptr) bias_->add_gradient(d_out.sum(0, /*keepdim=*/false, at::kFloat));
  }
  at::Tensor dx = product(pass, d_out, transposed_ ? weight_->operand.t() : weight_->operand, sum);
  if (weight_->adaptation) add_adapter_backward(d_out, dx, pass);
  return dx;
}

void Linear::add_adapter(const at::Tensor& x, const at::Tensor& y, Pass& pass) const {
  const Adaptation& adapter = *weight_->adaptation;
  const at::Tensor input = adapter_dropout_.apply(x, rows_of(x, pass), pass, dtype());
  const at::Tensor narrow = product(pass, input, adapter.down->operand.t()).mul_(adapter.scale);
  product(pass, narrow, adapter.up->operand.t(), y);
  pass.keep(input);
  pass.keep(narrow);
}

void Linear::add_adapter_backward(const at::Tensor& dy, const at::Tensor& dx, Pass& pass) const {
  const Adaptation& adapter = *weight_->adaptation;
  write_gradient(pass, *adapter.up, dy, pass.take());
  const at::Tensor d_narrow = product(pass, dy, adapter.up->operand).mul_(adapter.scale);
  write_gradient(pass, *adapter.down, d_narrow, pass.take());
  if (adapter_dropout_.rate == 0) {
    product(pass, d_narrow, adapter.down->operand, dx);
    return;
  }
  dx.add_(adapter_dropout_.apply(product(pass, d_narrow, adapter.down->operand), rows_of(dx, pass),
                                 pass, dtype()));
}

}  // namespace lockstep

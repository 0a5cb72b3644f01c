#include "lockstep/models/linear.h"

#include "lockstep/base/hash.h"
#include "stacked_linear.h"
#include "weight_gradient.h"

namespace lockstep {
namespace {

/// a @ b, added to `sum` in place where that is given.
at::Tensor matmul(const Pass& pass, const at::Tensor& a, const at::Tensor& b,
                  const at::Tensor& sum = {}) {
  at::Tensor out = sum.defined() ? sum : a.new_empty({a.size(0), b.size(1)});
  pass.ops->matmul(out, a, b, sum);
  return out;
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
  pass.keep(weight_->frozen ? at::Tensor() : input);
  return StackedLinear(*this).forward(input, pass);
}

at::Tensor Linear::backward(const at::Tensor& dy, Pass& pass, const at::Tensor& sum) const {
  const StackedLinear stack(*this);
  const at::Tensor d_out = dy.to(dtype());
  at::Tensor dx = stack.input_gradient(d_out, pass, /*wanted=*/true, sum);
  stack.weight_gradient(pass.take(), d_out, pass);
  claim_slot(bias_).write_row_sum(d_out);
  return dx;
}

void Linear::add_adapter(const at::Tensor& x, const at::Tensor& y, Pass& pass) const {
  const Adaptation& adapter = *weight_->adaptation;
  const at::Tensor input = adapter_dropout_.apply(x, pass.rows_of(x), pass, dtype());
  const at::Tensor low_rank = matmul(pass, input, operand_of(adapter.down).t()).mul_(adapter.scale);
  if (y.defined()) matmul(pass, low_rank, operand_of(adapter.up).t(), y);
  pass.keep(input);
  pass.keep(low_rank);
}

void Linear::add_adapter_backward(const at::Tensor& dy, const at::Tensor& dx, Pass& pass) const {
  const Adaptation& adapter = *weight_->adaptation;
  write_weight_gradient(pass, claim_slot(adapter.up), dy, pass.take());
  const at::Tensor d_low_rank = matmul(pass, dy, operand_of(adapter.up)).mul_(adapter.scale);
  write_weight_gradient(pass, claim_slot(adapter.down), d_low_rank, pass.take());
  if (!dx.defined()) return;
  if (adapter_dropout_.rate == 0) {
    matmul(pass, d_low_rank, operand_of(adapter.down), dx);
    return;
  }
  dx.add_(adapter_dropout_.apply(matmul(pass, d_low_rank, operand_of(adapter.down)),
                                 pass.rows_of(dx), pass, dtype()));
}

}  // namespace lockstep

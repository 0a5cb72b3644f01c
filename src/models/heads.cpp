#include "lockstep/models/heads.h"

#include <ATen/record_function.h>

#include <algorithm>

#include "lockstep/base/rounding.h"
#include "lockstep/models/block.h"
#include "token_rows.h"
#include "weight_gradient.h"

namespace lockstep {
namespace {

std::optional<Linear> dense_layer(Parameters& parameters, const Architecture& model) {
  if (model.names.head_dense.empty()) return std::nullopt;
  return Linear(parameters, model, model.names.head_dense, model.hidden, model.hidden,
                {model.residual_init_std, model.head_dense_bias});
}

std::optional<Norm> head_norm_layer(Parameters& parameters, const Architecture& model) {
  if (model.names.head_norm.empty()) return std::nullopt;
  return Norm(parameters, model, model.names.head_norm, model.hidden);
}

Linear output_layer(Parameters& parameters, Architecture model) {
  model.transposed_weights = false;  // GPT-2 transposes only its blocks' matrices.
  return {parameters,
          model,
          model.names.head_output,
          model.hidden,
          model.labels,
          {model.head_init_std.value_or(model.init_std), model.head_output_bias}};
}

}  // namespace

std::int64_t TokenHead::logit_budget(at::Device device) {
  // Each chunk reads the whole head and its gradient again, which costs a GPU relatively more.
  return device.is_cpu() ? 128 << 20 : 512 << 20;
}

at::Tensor TokenHead::logits(const at::Tensor& hidden, const Pass& pass) const {
  const AcquiredWeights acquired(*weight_->group);
  place_token_rows(*weight_);
  const at::Tensor weight = operand_of(weight_);
  const at::Tensor input = hidden.to(weight_->product_dtype);
  const at::Tensor padded = input.new_empty({hidden.size(0), weight.size(0)});
  pass.ops->matmul(padded, input, weight.t(), {});
  const at::Tensor all = padded.narrow(1, 0, weight_->shape[0]);
  return soft_cap_ > 0 ? all.to(at::kFloat).div(soft_cap_).tanh_().mul_(soft_cap_) : all;
}

template <class Take>
at::Tensor TokenHead::run_chunks(const at::Tensor& hidden, const Pass& pass,
                                 const at::Tensor& gradient_scale, const Take& take) const {
  const AcquiredWeights acquired(*weight_->group);
  place_token_rows(*weight_);
  // [padded vocabulary, hidden]. A GPU would cast a frozen one again for every matmul.
  const at::Tensor stored = operand_of(weight_);
  const at::Tensor weight = hidden.is_cpu() ? stored : stored.to(weight_->product_dtype);
  const at::Tensor input = hidden.to(weight_->product_dtype);
  const std::int64_t rows = input.size(0);
  const std::int64_t most_rows = std::max<std::int64_t>(
      1, logit_budget(input.device()) / (weight.size(0) * input.element_size()));
  const std::int64_t chunks = divide_up(rows, most_rows);
  const std::int64_t chunk_rows = divide_up(rows, chunks);
  const at::Tensor buffer = input.new_empty({chunk_rows, weight.size(0)});

  const bool backward = gradient_scale.defined();
  const bool per_row = backward && gradient_scale.numel() > 1;
  TORCH_CHECK(!per_row || gradient_scale.numel() == rows, "expected one weight for each row");
  at::Tensor d_hidden = backward ? input.new_empty(input.sizes()) : at::Tensor();
  for (std::int64_t first = 0; first < rows; first += chunk_rows) {
    const std::int64_t count = std::min(chunk_rows, rows - first);
    const at::Tensor x = input.narrow(0, first, count);
    const at::Tensor chunk = buffer.narrow(0, 0, count);
    const at::Tensor targets = pass.batch->targets.narrow(0, first, count);
    const at::Tensor scale =
        per_row ? gradient_scale.narrow(0, first, count).contiguous() : gradient_scale;
    if (first > 0) pass.turned(/*backward=*/false);
    pass.ops->matmul(chunk, x, weight.t(), {});
    const std::int64_t classes = weight_->shape[0];
    take(first, soft_cap_ > 0 ? pass.ops->fused_in_use().capped_cross_entropy(
                                    *pass.ops, chunk, targets, classes, scale, soft_cap_)
                              : pass.ops->cross_entropy(chunk, targets, classes, scale));
    if (!backward) continue;
    pass.turned(/*backward=*/true);
    // The chunk now holds the gradient with respect to the logits.
    pass.ops->matmul(d_hidden.narrow(0, first, count), chunk, weight, {});
    write_weight_gradient(pass, claim_slot(weight_), chunk, x);
    token_rows_head_backward(*weight_, chunk, x, pass);
  }
  return d_hidden;
}

at::Tensor TokenHead::log_probabilities(const at::Tensor& hidden, const Pass& pass) const {
  RECORD_USER_SCOPE("lockstep::head");
  const at::Tensor all = hidden.new_empty({hidden.size(0)}, at::kFloat);
  run_chunks(hidden, pass, {}, [&](std::int64_t first, const at::Tensor& losses) {
    all.narrow(0, first, losses.size(0)).copy_(losses);
  });
  return all.neg_();
}

TokenHead::Loss TokenHead::loss(const at::Tensor& hidden, const Pass& pass,
                                const at::Tensor& gradient_scale) const {
  RECORD_USER_SCOPE("lockstep::head");
  const at::Tensor sum = hidden.new_zeros({}, at::kFloat);
  const auto add = [&](std::int64_t /*first*/, const at::Tensor& losses) {
    sum.add_(losses.sum());
  };
  return {sum, run_chunks(hidden, pass, gradient_scale, add)};
}

ClassifierHead::ClassifierHead(Parameters& parameters, const Architecture& model)
    : weights_(&parameters.begin_group()),
      dense_(dense_layer(parameters, model)),
      norm_(head_norm_layer(parameters, model)),
      output_(output_layer(parameters, model)),
      nonlinearity_{model.head_activation},
      input_dropout_{kHeadInputSite, model.dropout.head_input},
      output_dropout_{kHeadOutputSite, model.dropout.head_output} {}

at::Tensor ClassifierHead::forward(const at::Tensor& hidden, Pass& pass) const {
  RECORD_USER_SCOPE("lockstep::head");
  const AcquiredWeights acquired(*weights_);
  const Rows& rows = pass.batch->outputs;
  const at::ScalarType dtype = output_.dtype();
  at::Tensor x = input_dropout_.apply(hidden, rows, pass, dtype);
  if (dense_) x = nonlinearity_.forward(dense_->forward(x, pass), pass);
  if (norm_) x = norm_->forward(x, pass);
  return output_.forward(output_dropout_.apply(x, rows, pass, dtype), pass).to(at::kFloat);
}

at::Tensor ClassifierHead::backward(const at::Tensor& d_logits, Pass& pass) const {
  pass.turned(/*backward=*/true);
  RECORD_USER_SCOPE("lockstep::head");
  const AcquiredWeights acquired(*weights_);
  const Rows& rows = pass.batch->outputs;
  const at::ScalarType dtype = output_.dtype();
  at::Tensor d = output_dropout_.apply(output_.backward(d_logits, pass), rows, pass, dtype);
  if (norm_) d = norm_->backward(d, pass).to(dtype);
  if (dense_) d = dense_->backward(nonlinearity_.backward(d, pass), pass);
  return input_dropout_.apply(d, rows, pass, at::kFloat);
}

}  // namespace lockstep

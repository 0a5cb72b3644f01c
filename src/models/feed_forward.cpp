#include "lockstep/models/feed_forward.h"

#include "stacked_linear.h"

namespace lockstep {

FeedForward::FeedForward(Parameters& parameters, const Architecture& model,
                         const std::string& prefix)
    : wide_{Linear(parameters, model, prefix + model.names.mlp_up, model.hidden, model.intermediate,
                   {model.init_std, model.mlp_bias})},
      down_(parameters, model, prefix + model.names.mlp_down, model.intermediate, model.hidden,
            {model.residual_init_std, model.mlp_bias}),
      activation_(model.activation) {
  if (model.names.mlp_gate.empty()) return;
  wide_.emplace_back(parameters, model, prefix + model.names.mlp_gate, model.hidden,
                     model.intermediate, LinearOptions{model.init_std, model.mlp_bias});
  StackedLinear(wide_).place_together(parameters);
}

MlpActivation FeedForward::activation_of(const at::Tensor& wide) const {
  const auto bias_of = [](const Linear& layer) {
    return layer.bias() != nullptr ? layer.bias()->value : at::Tensor();
  };
  if (wide_.size() == 1) return {activation_, wide, {}, bias_of(wide_[0])};
  const std::vector<at::Tensor> halves = wide.chunk(2, 1);
  return {activation_, halves[1], halves[0], bias_of(wide_[1]), bias_of(wide_[0])};
}

at::Tensor FeedForward::widen(const at::Tensor& x, Pass& pass) const {
  const StackedLinear stack(wide_);
  const at::Tensor input = x.to(dtype());
  pass.keep(stack.trained() ? input : at::Tensor());
  at::Tensor wide = stack.forward(input, pass, /*add_bias=*/false);
  pass.keep(wide);
  return wide;
}

at::Tensor FeedForward::activate(const at::Tensor& wide, const Pass& pass) const {
  return pass.ops->fused_in_use().mlp_activation.forward(*pass.ops, activation_of(wide));
}

// The activation's output is not kept: its backward kernel writes it again, in passing.
at::Tensor FeedForward::forward(const at::Tensor& x, Pass& pass) const {
  return StackedLinear(down_).forward(activate(widen(x, pass), pass), pass);
}

void FeedForward::replay(const at::Tensor& x, Pass& pass) const {
  const at::Tensor wide = widen(x, pass);
  if (const StackedLinear down(down_); down.adapted()) down.replay(activate(wide, pass), pass);
}

at::Tensor FeedForward::backward(const at::Tensor& dy, Pass& pass) const {
  claim_slot(output_bias()).write_row_sum(dy);
  return branch_backward(dy.to(dtype()), pass);
}

at::Tensor FeedForward::branch_backward(const at::Tensor& dy, Pass& pass) const {
  const StackedLinear down(down_);
  const StackedLinear stack(wide_);
  // In place: `activated` goes from a gradient to the activation's output, and `wide` the other
  // way.
  const at::Tensor activated = down.input_gradient(dy, pass);
  const at::Tensor wide = pass.take();
  const MlpActivation problem = activation_of(wide);
  const MlpActivationGradients gradients{problem.x, problem.factor, claim_slot(wide_.back().bias()),
                                         claim_slot(wide_.size() > 1 ? wide_[0].bias() : nullptr)};
  pass.ops->fused_in_use().mlp_activation.backward(*pass.ops, problem, activated, gradients,
                                                   down.trained());
  down.weight_gradient(activated, dy, pass);
  at::Tensor dx = stack.input_gradient(wide, pass);
  stack.weight_gradient(pass.take(), wide, pass);
  return dx;
}

}  // namespace lockstep

#include "lockstep/models/feed_forward.h"

#include "lockstep/base/hash.h"
#include "stacked_linear.h"

namespace lockstep {

FeedForward::FeedForward(Parameters& parameters, const Architecture& model,
                         const std::string& prefix)
    : FeedForward(parameters, model, default_mlp_spec(model, prefix)) {}

FeedForward::FeedForward(Parameters& parameters, const Architecture& model, const MlpSpec& spec)
    : up_and_gate_{Linear(parameters, model, spec.up)},
      down_(parameters, model, spec.down),
      activation_(spec.activation),
      fused_gate_(spec.fused_gate),
      // The top bit keeps this site apart from the numbered ones.
      activation_dropout_{
          static_cast<std::uint32_t>(hash64(spec.down.name + ".input")) | (1U << 31U),
          spec.activation_dropout} {
  if (!spec.gate) return;
  up_and_gate_.emplace_back(parameters, model, *spec.gate);
  StackedLinear(up_and_gate_).place_together(parameters);
}

MlpActivation FeedForward::activation_of(const at::Tensor& projected) const {
  const at::Tensor up_bias = value_of(up_and_gate_[0].bias());
  if (!fused_gate_ && up_and_gate_.size() == 1) return {activation_, projected, {}, up_bias};
  const std::vector<at::Tensor> halves = projected.chunk(2, 1);
  if (fused_gate_) {
    const std::vector biases = up_bias.defined() ? up_bias.chunk(2) : std::vector<at::Tensor>(2);
    return {activation_, halves[0], halves[1], biases[0], biases[1]};
  }
  return {activation_, halves[1], halves[0], value_of(up_and_gate_[1].bias()), up_bias};
}

MlpActivationGradients FeedForward::claim_gradients(const MlpActivation& problem) const {
  const GradientSlot last = claim_slot(up_and_gate_.back().bias());
  const std::int64_t width = problem.x.size(1);
  if (fused_gate_) return {problem.x, problem.factor, last.part(0, width), last.part(width, width)};
  return {problem.x, problem.factor, last,
          claim_slot(up_and_gate_.size() > 1 ? up_and_gate_[0].bias() : nullptr)};
}

at::Tensor FeedForward::dropped(const at::Tensor& activated, const Pass& pass) const {
  if (activation_dropout_.rate == 0) return activated;
  return activation_dropout_.apply(activated, pass.rows_of(activated), pass, dtype());
}

at::Tensor FeedForward::project_up(const at::Tensor& x, Pass& pass) const {
  const StackedLinear stack(up_and_gate_);
  const at::Tensor input = x.to(dtype());
  pass.keep(stack.trained() ? input : at::Tensor());
  at::Tensor projected = stack.forward(input, pass, /*add_bias=*/false);
  pass.keep(projected);
  return projected;
}

at::Tensor FeedForward::activate(const at::Tensor& projected, const Pass& pass) const {
  return dropped(
      pass.ops->fused_in_use().mlp_activation.forward(*pass.ops, activation_of(projected)), pass);
}

// The activation's output is not kept: the backward kernel recomputes it at no extra cost.
at::Tensor FeedForward::forward(const at::Tensor& x, Pass& pass) const {
  return StackedLinear(down_).forward(activate(project_up(x, pass), pass), pass);
}

void FeedForward::recompute(const at::Tensor& x, Pass& pass) const {
  const at::Tensor projected = project_up(x, pass);
  if (const StackedLinear down(down_); down.adapted())
    down.recompute(activate(projected, pass), pass);
}

at::Tensor FeedForward::backward(const at::Tensor& dy, Pass& pass) const {
  claim_slot(output_bias()).write_row_sum(dy);
  return branch_backward(dy.to(dtype()), pass);
}

at::Tensor FeedForward::branch_backward(const at::Tensor& dy, Pass& pass) const {
  const StackedLinear down(down_);
  const StackedLinear stack(up_and_gate_);
  // The kernel works in place. It replaces the gradient in `activated` with the activation's
  // output, and the activation's input in `projected` with its gradient.
  const at::Tensor activated = dropped(down.input_gradient(dy, pass), pass);
  const at::Tensor projected = pass.take();
  const MlpActivation problem = activation_of(projected);
  pass.ops->fused_in_use().mlp_activation.backward(*pass.ops, problem, activated,
                                                   claim_gradients(problem), down.trained());
  down.weight_gradient(dropped(activated, pass), dy, pass);
  at::Tensor dx = stack.input_gradient(projected, pass);
  stack.weight_gradient(pass.take(), projected, pass);
  return dx;
}

}  // namespace lockstep

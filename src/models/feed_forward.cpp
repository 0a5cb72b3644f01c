#include "lockstep/models/feed_forward.h"

namespace lockstep {

FeedForward::FeedForward(Parameters& parameters, const Architecture& model,
                         const std::string& prefix)
    : up_(parameters, model, prefix + model.names.mlp_up, model.hidden, model.intermediate,
          {model.init_std, model.mlp_bias}),
      down_(parameters, model, prefix + model.names.mlp_down, model.intermediate, model.hidden,
            {model.residual_init_std, model.mlp_bias}),
      nonlinearity_{model.activation} {
  if (model.names.mlp_gate.empty()) return;
  gate_.emplace(parameters, model, prefix + model.names.mlp_gate, model.hidden, model.intermediate,
                LinearOptions{model.init_std, model.mlp_bias});
}

at::Tensor FeedForward::forward(const at::Tensor& x, Pass& pass) const {
  const at::Tensor input = x.to(dtype());
  const at::Tensor up = up_.forward(input, pass);
  if (!gate_) return down_.forward(nonlinearity_.forward(up, pass), pass);
  const at::Tensor gate = gate_->forward(input, pass);
  pass.keep(up);
  pass.keep(gate);
  return down_.forward(pass.ops->activation.gated_forward(nonlinearity_.kind, gate, up), pass);
}

at::Tensor FeedForward::backward(const at::Tensor& dy, Pass& pass) const {
  const at::Tensor d_wide = down_.backward(dy, pass);
  if (!gate_) return up_.backward(nonlinearity_.backward(d_wide, pass), pass);
  const at::Tensor gate = pass.take();
  const GatedGradients d =
      pass.ops->activation.gated_backward(nonlinearity_.kind, gate, pass.take(), d_wide);
  return up_.backward(d.factor, pass, gate_->backward(d.x, pass));
}

}  // namespace lockstep

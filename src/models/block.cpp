#include "lockstep/models/block.h"

namespace lockstep {

Block::Block(Parameters& parameters, const Architecture& model, std::int64_t layer,
             bool outputs_only)
    : Block(parameters, model, layer, outputs_only, model.layer_prefix(layer),
            kFirstBlockSite + (3 * static_cast<std::uint32_t>(layer))) {}

Block::Block(Parameters& parameters, const Architecture& model, std::int64_t layer,
             bool outputs_only, const std::string& prefix, std::uint32_t first_site)
    : offset_(parameters.end_offset()),
      attention_(parameters, model, prefix, layer, first_site, outputs_only),
      attention_norm_(parameters, model, prefix + model.names.attention_norm, model.hidden),
      mlp_(parameters, model, prefix),
      mlp_norm_(parameters, model, prefix + model.names.mlp_norm, model.hidden),
      attention_dropout_{first_site + 1, model.dropout.attention_output},
      mlp_dropout_{first_site + 2, model.dropout.mlp_output},
      norm_first_(model.decoder),
      outputs_only_(outputs_only) {}

at::Tensor Block::forward(const at::Tensor& x, Pass& pass) const {
  if (!pass.training || !pass.recompute) return transform(attend(x, pass), pass);
  pass.keep(x);
  pass.keeping = false;
  at::Tensor y = transform(attend(x, pass), pass);
  pass.keeping = true;
  return y;
}

at::Tensor Block::backward(const at::Tensor& dy, Pass& pass) const {
  // Dropout is keyed, so running again gives the same activations, bit for bit.
  if (pass.recompute) transform(attend(pass.take(), pass), pass);
  return attend_backward(transform_backward(dy, pass), pass);
}

at::Tensor Block::attend(const at::Tensor& x, Pass& pass) const {
  const at::Tensor branch =
      attention_.forward(norm_first_ ? attention_norm_.forward(x, pass) : x, pass);
  const at::Tensor residual = outputs_only_ ? x.index_select(0, pass.batch->output_index) : x;
  const at::Tensor sum = attention_dropout_.add_to(residual, branch, rows(pass), pass);
  return norm_first_ ? sum : attention_norm_.forward(sum, pass);
}

at::Tensor Block::attend_backward(const at::Tensor& dy, Pass& pass) const {
  const at::Tensor d_sum = norm_first_ ? dy : attention_norm_.backward(dy, pass);
  const at::Tensor d_branch =
      attention_.backward(attention_dropout_.apply(d_sum, rows(pass), pass, mlp_.dtype()), pass);
  if (norm_first_) return attention_norm_.backward(d_branch, pass, d_sum);
  const at::Tensor dx = d_branch.to(at::kFloat);
  return outputs_only_ ? dx.index_add_(0, pass.batch->output_index, d_sum) : dx.add_(d_sum);
}

at::Tensor Block::transform(const at::Tensor& x, Pass& pass) const {
  const at::Tensor branch = mlp_.forward(norm_first_ ? mlp_norm_.forward(x, pass) : x, pass);
  const at::Tensor sum = mlp_dropout_.add_to(x, branch, rows(pass), pass);
  return norm_first_ ? sum : mlp_norm_.forward(sum, pass);
}

at::Tensor Block::transform_backward(const at::Tensor& dy, Pass& pass) const {
  const at::Tensor d_sum = norm_first_ ? dy : mlp_norm_.backward(dy, pass);
  const at::Tensor d_branch =
      mlp_.backward(mlp_dropout_.apply(d_sum, rows(pass), pass, mlp_.dtype()), pass);
  return norm_first_ ? mlp_norm_.backward(d_branch, pass, d_sum)
                     : d_branch.to(at::kFloat).add_(d_sum);
}

}  // namespace lockstep

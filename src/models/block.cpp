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
  Hidden hidden{x};
  advance(hidden, pass);
  return hidden.settled(pass);
}

at::Tensor Block::backward(const at::Tensor& dy, Pass& pass) const {
  return retreat(unsettle(dy, pass), {}, pass).settled();
}

std::optional<Branch> Block::pending_branch() const {
  return norm_first_ ? std::optional(mlp_branch()) : std::nullopt;
}

HiddenGradient Block::unsettle(const at::Tensor& dy, const Pass& pass) const {
  if (!norm_first_) return {{dy}};
  const at::Tensor d_branch = mlp_dropout_.apply(dy, pass.rows_of(dy), pass, mlp_.dtype());
  claim_slot(mlp_.output_bias()).write_row_sum(d_branch);
  return {{dy, d_branch}};
}

void Block::advance(Hidden& x, Pass& pass) const {
  if (!pass.training || !pass.recompute) {
    run(x, pass, /*replay=*/false);
    return;
  }
  pass.keeping = false;
  const at::Tensor input = run(x, pass, /*replay=*/false);
  pass.keeping = true;
  pass.keep(input);
}

HiddenGradient Block::retreat(const HiddenGradient& d, const Entry& entry, Pass& pass) const {
  if (pass.recompute) {
    // Dropout is keyed, so running again gives the same activations, bit for bit.
    Hidden x{pass.take()};
    run(x, pass, /*replay=*/true);
  }
  return norm_first_ ? pre_norm_backward(d, entry, pass) : post_norm_backward(d, entry, pass);
}

at::Tensor Block::run(Hidden& x, Pass& pass, bool replay) const {
  return norm_first_ ? pre_norm(x, pass, replay) : post_norm(x, pass);
}

at::Tensor Block::selected(const at::Tensor& x, const Pass& pass) const {
  return outputs_only_ ? select_outputs(x, *pass.batch) : x;
}

at::Tensor Block::pre_norm(Hidden& x, Pass& pass, bool replay) const {
  const ResidualNormResult first = attention_norm_.add_and_normalize(x, pass);
  x = {selected(first.sum, pass), attention_.forward(first.y, pass), attention_dropout_};
  const ResidualNormResult second = mlp_norm_.add_and_normalize(x, pass);
  if (replay) {
    mlp_.replay(second.y, pass);
  } else {
    x = {second.sum, mlp_.forward(second.y, pass), mlp_dropout_};
  }
  return first.sum;
}

HiddenGradient Block::pre_norm_backward(const HiddenGradient& d, const Entry& entry,
                                        Pass& pass) const {
  const ResidualGradient middle = mlp_norm_.add_and_normalize_backward(
      {.dy = mlp_.branch_backward(d.stream.branch, pass), .later = d.stream, .may_split = true},
      attention_branch(), pass);
  const at::Tensor dy = attention_.branch_backward(middle.branch, pass, entry.needs_gradient);
  if (!entry.needs_gradient) {
    Norm::skip_backward(pass);
    return {};
  }
  return {attention_norm_.add_and_normalize_backward(
      {.dy = dy, .later = spread_outputs(middle, *pass.batch), .may_split = true}, entry.pending,
      pass)};
}

at::Tensor Block::post_norm(Hidden& x, Pass& pass) const {
  at::Tensor input = x.residual;
  const at::Tensor attended = attention_.forward(x.operand.defined() ? x.operand : input, pass);
  const ResidualNormResult first = attention_norm_.add_and_normalize(
      {selected(input, pass), attended, attention_dropout_}, pass, /*wide_y=*/true);
  const ResidualNormResult second = mlp_norm_.add_and_normalize(
      {first.wide_y, mlp_.forward(first.y, pass), mlp_dropout_}, pass, /*wide_y=*/true);
  x = {.residual = second.wide_y, .operand = second.y};
  return input;
}

HiddenGradient Block::post_norm_backward(const HiddenGradient& d, const Entry& entry,
                                         Pass& pass) const {
  const ResidualGradient second = mlp_norm_.add_and_normalize_backward(
      {.dy = d.operand, .wide_dy = d.stream.residual}, mlp_branch(), pass);
  const ResidualGradient first = attention_norm_.add_and_normalize_backward(
      {.dy = mlp_.branch_backward(second.branch, pass), .wide_dy = second.residual},
      attention_branch(), pass);
  return {{spread_outputs(first.residual, *pass.batch)},
          attention_.branch_backward(first.branch, pass, entry.needs_gradient)};
}

}  // namespace lockstep

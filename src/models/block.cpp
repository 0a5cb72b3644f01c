#include "lockstep/models/block.h"

namespace lockstep {
namespace {

std::optional<Norm> norm_if_named(Parameters& parameters, const std::optional<NormSpec>& spec) {
  if (!spec || spec->name.empty()) return std::nullopt;
  return Norm(parameters, *spec);
}

/// A branch's output, through its norm if it has one.
at::Tensor normalize_output(const std::optional<Norm>& norm, const at::Tensor& output, Pass& pass) {
  return norm ? norm->add_and_normalize({output}, pass).y : output;
}

/// `bias` is that of the branch's last linear layer.
at::Tensor normalize_output_backward(const std::optional<Norm>& norm, const at::Tensor& dy,
                                     Parameter* bias, Pass& pass) {
  if (!norm) return dy;
  return norm->add_and_normalize_backward({.dy = dy, .may_split = true}, Branch{{}, bias}, pass)
      .branch;
}

}  // namespace

Block::Block(Parameters& parameters, const Architecture& model, std::int64_t layer,
             bool outputs_only)
    : Block(parameters, model, model.layer_spec(layer), layer, outputs_only,
            kFirstBlockSite + (3 * static_cast<std::uint32_t>(layer))) {}

Block::Block(Parameters& parameters, const Architecture& model, const LayerSpec& spec,
             std::int64_t layer, bool outputs_only, std::uint32_t first_site)
    : weights_(&parameters.begin_group()),
      attention_(parameters, model, spec.attention, layer, first_site, outputs_only),
      attention_norm_(norm_if_named(parameters, spec.attention_norm)),
      mlp_(parameters, model, spec.mlp),
      mlp_norm_(parameters, spec.mlp_norm),
      attention_output_norm_(norm_if_named(parameters, spec.attention_output_norm)),
      mlp_output_norm_(norm_if_named(parameters, spec.mlp_output_norm)),
      attention_dropout_{first_site + 1, spec.attention.output_dropout},
      mlp_dropout_{first_site + 2, spec.mlp.output_dropout},
      pre_norm_(spec.residual != ResidualForm::kPostNorm),
      parallel_(spec.residual == ResidualForm::kParallel),
      outputs_only_(outputs_only) {
  TORCH_CHECK(attention_norm_ || (pre_norm_ && layer == 0),
              "only the first of pre-norm layers can do without attention's norm");
  TORCH_CHECK(pre_norm_ || !(attention_output_norm_ || mlp_output_norm_),
              "norms on the branches' outputs need pre-norm layers");
}

at::Tensor Block::forward(const at::Tensor& x, Pass& pass) const {
  Hidden hidden{x};
  forward_fused(hidden, pass);
  return hidden.combined(pass);
}

at::Tensor Block::backward(const at::Tensor& dy, Pass& pass) const {
  return backward_fused(combined_backward(dy, pass), {}, pass).combined();
}

std::optional<Branch> Block::pending_branch() const {
  return pre_norm_ ? std::optional(mlp_branch()) : std::nullopt;
}

HiddenGradient Block::combined_backward(const at::Tensor& dy, const Pass& pass) const {
  if (!pre_norm_) return {{dy}};
  const at::Tensor d_branch = mlp_dropout_.apply(dy, pass.rows_of(dy), pass, mlp_.dtype());
  claim_slot(mlp_branch().bias).write_row_sum(d_branch);
  return {{dy, d_branch}};
}

void Block::forward_fused(Hidden& x, Pass& pass) const {
  const AcquiredWeights acquired(*weights_);
  if (!pass.training || !pass.recompute) {
    run(x, pass, /*recomputing=*/false);
    return;
  }
  pass.keeping = false;
  const at::Tensor input = run(x, pass, /*recomputing=*/false);
  pass.keeping = true;
  pass.keep(input);
}

HiddenGradient Block::backward_fused(const HiddenGradient& d, const Input& input,
                                     Pass& pass) const {
  const AcquiredWeights acquired(*weights_);
  if (pass.recompute) {
    // Dropout is keyed, so running again gives the same activations, bit for bit.
    Hidden x{pass.take()};
    run(x, pass, /*recomputing=*/true);
  }
  return pre_norm_ ? pre_norm_backward(d, input, pass) : post_norm_backward(d, input, pass);
}

at::Tensor Block::run(Hidden& x, Pass& pass, bool recomputing) const {
  return pre_norm_ ? pre_norm(x, pass, recomputing) : post_norm(x, pass);
}

at::Tensor Block::selected(const at::Tensor& x, const Pass& pass) const {
  return outputs_only_ ? select_outputs(x, *pass.batch) : x;
}

at::Tensor Block::pre_norm(Hidden& x, Pass& pass, bool recomputing) const {
  const ResidualNormResult first = attention_norm_ ? attention_norm_->add_and_normalize(x, pass)
                                                   : ResidualNormResult{x.residual, x.residual};
  x = {selected(first.sum, pass),
       normalize_output(attention_output_norm_, attention_.forward(first.y, pass), pass),
       attention_dropout_};
  const ResidualNormResult second =
      mlp_norm_.add_and_normalize(parallel_ ? Hidden{x.residual} : x, pass);
  if (recomputing && !mlp_output_norm_) {
    mlp_.recompute(second.y, pass);
  } else {
    x = {parallel_ ? x.combined(pass) : second.sum,
         normalize_output(mlp_output_norm_, mlp_.forward(second.y, pass), pass), mlp_dropout_};
  }
  return first.sum;
}

ResidualGradient Block::middle_backward(const HiddenGradient& d, Pass& pass) const {
  const at::Tensor dy = mlp_.branch_backward(
      normalize_output_backward(mlp_output_norm_, d.stream.branch, mlp_.output_bias(), pass), pass);
  if (!parallel_) {
    return mlp_norm_.add_and_normalize_backward({.dy = dy, .later = d.stream, .may_split = true},
                                                attention_branch(), pass);
  }
  // Attention's output went around the MLP. Without dropout, both branches have one gradient.
  at::Tensor d_attention = d.stream.branch;
  if (attention_dropout_.rate > 0 || mlp_dropout_.rate > 0)
    d_attention = attention_dropout_.apply(d.stream.fp32(), pass.rows_of(dy), pass, mlp_.dtype());
  claim_slot(attention_branch().bias).write_row_sum(d_attention);
  return {mlp_norm_.add_and_normalize_backward({.dy = dy, .later = d.stream}, {}, pass).residual,
          d_attention};
}

HiddenGradient Block::pre_norm_backward(const HiddenGradient& d, const Input& input,
                                        Pass& pass) const {
  const ResidualGradient middle = middle_backward(d, pass);
  const at::Tensor dy =
      attention_.branch_backward(normalize_output_backward(attention_output_norm_, middle.branch,
                                                           attention_.output_bias(), pass),
                                 pass, input.needs_gradient);
  if (!attention_norm_) return {spread_outputs(middle, *pass.batch), dy};
  if (!input.needs_gradient) {
    Norm::skip_backward(pass);
    return {};
  }
  return {attention_norm_->add_and_normalize_backward(
      {.dy = dy, .later = spread_outputs(middle, *pass.batch), .may_split = true}, input.pending,
      pass)};
}

at::Tensor Block::post_norm(Hidden& x, Pass& pass) const {
  at::Tensor input = x.residual;
  const at::Tensor attended = attention_.forward(x.operand.defined() ? x.operand : input, pass);
  const ResidualNormResult first = attention_norm_->add_and_normalize(
      {selected(input, pass), attended, attention_dropout_}, pass, /*y_fp32=*/true);
  const ResidualNormResult second = mlp_norm_.add_and_normalize(
      {first.y_fp32, mlp_.forward(first.y, pass), mlp_dropout_}, pass, /*y_fp32=*/true);
  x = {.residual = second.y_fp32, .operand = second.y};
  return input;
}

HiddenGradient Block::post_norm_backward(const HiddenGradient& d, const Input& input,
                                         Pass& pass) const {
  const ResidualGradient second = mlp_norm_.add_and_normalize_backward(
      {.dy = d.operand, .dy_fp32 = d.stream.residual}, mlp_branch(), pass);
  const ResidualGradient first = attention_norm_->add_and_normalize_backward(
      {.dy = mlp_.branch_backward(second.branch, pass), .dy_fp32 = second.residual},
      attention_branch(), pass);
  return {{spread_outputs(first.residual, *pass.batch)},
          attention_.branch_backward(first.branch, pass, input.needs_gradient)};
}

}  // namespace lockstep

#include "lockstep/models/layers.h"

#include "lockstep/models/detail/hidden.h"
#include "token_rows.h"

namespace lockstep {

Norm::Norm(Parameters& parameters, const Architecture& model, const std::string& name,
           std::int64_t size)
    : Norm(parameters, default_norm_spec(model, name, size)) {}

Norm::Norm(Parameters& parameters, const NormSpec& spec)
    // A zero-centred weight starts at 0, as a bias does.
    : weight_(
          &parameters.add(spec.name + ".weight", {spec.size},
                          spec.zero_centred ? ParameterRole::kBias : ParameterRole::kNormScale)),
      bias_(spec.rms || !spec.bias
                ? nullptr
                : &parameters.add(spec.name + ".bias", {spec.size}, ParameterRole::kBias)),
      epsilon_(spec.epsilon),
      rms_(spec.rms),
      zero_centred_(spec.zero_centred) {}

at::Tensor Norm::scale() const {
  return zero_centred_ ? value_of(weight_).add(1) : value_of(weight_);
}

NormProblem Norm::problem(const at::Tensor& x) const {
  return {x.to(at::kFloat).contiguous(), scale(), value_of(bias_), epsilon_, !rms_};
}

ResidualNormResult Norm::run(const ResidualNormProblem& problem, Pass& pass) const {
  ResidualNormResult result = pass.ops->fused_in_use().residual_norm.forward(*pass.ops, problem);
  pass.keep(result.sum);
  pass.keep(result.statistics.inverse_std);
  pass.keep(result.statistics.mean);
  return result;
}

ResidualGradient Norm::run_backward(ResidualNormBackward& d, Pass& pass) const {
  d.statistics = {pass.take(), pass.take()};
  d.norm = problem(pass.take());
  d.weight = claim_slot(weight_);
  d.bias = claim_slot(bias_);
  return pass.ops->fused_in_use().residual_norm.backward(*pass.ops, d);
}

void Norm::skip_backward(Pass& pass) { pass.kept.resize(pass.kept.size() - 3); }

at::Tensor Norm::forward(const at::Tensor& x, Pass& pass) const {
  return run({problem(x)}, pass).y;
}

at::Tensor Norm::backward(const at::Tensor& dy, Pass& pass, const at::Tensor& addend) const {
  ResidualNormBackward d{.dy_fp32 = dy.to(at::kFloat).contiguous(), .later = {addend}};
  return run_backward(d, pass).residual;
}

ResidualNormResult Norm::add_and_normalize(const Hidden& x, Pass& pass, bool y_fp32) const {
  return run({problem(x.residual), x.pending, x.dropout.mask(pass.rows_of(x.residual), pass),
              weight_->product_dtype, y_fp32},
             pass);
}

ResidualGradient Norm::add_and_normalize_backward(ResidualNormBackward d,
                                                  const std::optional<Branch>& pending,
                                                  Pass& pass) const {
  d.dtype = weight_->product_dtype;
  if (pending) {
    d.has_branch = true;
    d.mask = pending->dropout.mask(pass.rows_of(d.dy.defined() ? d.dy : d.dy_fp32), pass);
    d.branch_bias = claim_slot(pending->bias);
  }
  return run_backward(d, pass);
}

at::Tensor Embedding::forward(const at::Tensor& ids) const {
  place_token_rows(*table_);
  return value_of(table_).index_select(0, ids).to(at::kFloat);
}

void Embedding::backward(const at::Tensor& ids, const at::Tensor& dy) const {
  const GradientSlot slot = claim_slot(table_);
  if (!slot.wanted() && !table_->token_rows) return;
  // The padding row is masked, not cleared: a tied head has written its own gradient there.
  const at::Tensor masked =
      padding_ < 0 ? dy : dy.mul(ids.ne(padding_).to(at::kFloat).unsqueeze(1));
  token_rows_lookup_backward(*table_, ids, masked);
  if (!slot.wanted()) return;
  if (!slot.accumulate) slot.sum.zero_();
  slot.sum.index_add_(0, ids, masked);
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

#pragma once

#include <optional>

#include "lockstep/models/linear.h"

namespace lockstep {

class StackedLinear;

class SelfAttention {
 public:
  /// With `outputs_only`, queries are computed for the batch's output rows only.
  SelfAttention(Parameters& parameters, const Architecture& model, const std::string& prefix,
                std::int64_t layer, std::uint32_t dropout_site, bool outputs_only);
  SelfAttention(Parameters& parameters, const Architecture& model, const AttentionSpec& spec,
                std::int64_t layer, std::uint32_t dropout_site, bool outputs_only);

  at::Tensor forward(const at::Tensor& x, Pass& pass) const;
  /// The gradient with respect to all rows of x.
  at::Tensor backward(const at::Tensor& dy, Pass& pass) const;

  /// `backward`, for a caller that computes the gradient of `output_bias` itself. The result is
  /// undefined unless `needs_input_gradient`.
  at::Tensor branch_backward(const at::Tensor& dy, Pass& pass, bool needs_input_gradient) const;
  [[nodiscard]] Parameter* output_bias() const { return output_.bias(); }

 private:
  /// One matmul for Q, K and V; or with `outputs_only`, one for Q and one for K and V.
  [[nodiscard]] std::vector<StackedLinear> stacks() const;
  /// q, k and v as views of the stacks' outputs.
  [[nodiscard]] Qkv split(const std::vector<at::Tensor>& projected) const;
  [[nodiscard]] QkvProblem qkv_problem(const std::vector<at::Tensor>& projected,
                                       const Pass& pass) const;
  [[nodiscard]] QkvSlots claim_slots() const;
  [[nodiscard]] AttentionProblem attention_problem(const Qkv& qkv, const Pass& pass) const;
  /// The gradients with respect to the stacks' outputs.
  std::vector<at::Tensor> attention_backward(const at::Tensor& dy, Pass& pass) const;

  std::vector<Linear> projections_;
  std::optional<Norm> query_norm_, key_norm_;
  Linear output_;
  Dropout dropout_;
  AttentionSpec spec_;
  std::int64_t layer_;
  bool outputs_only_;
};

}  // namespace lockstep

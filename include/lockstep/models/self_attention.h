#pragma once

#include <optional>

#include "lockstep/models/linear.h"

namespace lockstep {

class SelfAttention {
 public:
  /// With `outputs_only`, only the batch's output rows ask queries.
  SelfAttention(Parameters& parameters, const Architecture& model, const std::string& prefix,
                std::int64_t layer, std::uint32_t dropout_site, bool outputs_only);

  at::Tensor forward(const at::Tensor& x, Pass& pass) const;
  /// The gradient by all rows of x.
  at::Tensor backward(const at::Tensor& dy, Pass& pass) const;

 private:
  [[nodiscard]] bool fused() const { return projections_.size() == 1; }
  /// q, k and v as [rows, heads, head size] views of the projections' outputs.
  [[nodiscard]] AttentionGradients split(const std::vector<at::Tensor>& projected) const;
  [[nodiscard]] AttentionProblem problem(const std::vector<at::Tensor>& projected,
                                         const Pass& pass) const;
  /// Gives queries or keys, [rows, features], their norm and their position.
  at::Tensor position(at::Tensor x, const std::optional<Norm>& norm, Pass& pass) const;
  at::Tensor position_backward(const at::Tensor& dy, const std::optional<Norm>& norm,
                               Pass& pass) const;

  std::vector<Linear> projections_;
  std::optional<Norm> query_norm_, key_norm_;
  Linear output_;
  Dropout dropout_;
  LayerAttention settings_;
  std::int64_t layer_, head_size_;
  bool causal_, rotary_, outputs_only_;
};

}  // namespace lockstep

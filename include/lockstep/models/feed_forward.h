#pragma once

#include <optional>
#include <vector>

#include "lockstep/models/linear.h"

namespace lockstep {

/// A block's MLP: down(f(up(x))), or with a gate, down(f(gate(x)) up(x)).
class FeedForward {
 public:
  FeedForward(Parameters& parameters, const Architecture& model, const std::string& prefix);
  FeedForward(Parameters& parameters, const Architecture& model, const MlpSpec& spec);

  [[nodiscard]] at::ScalarType dtype() const { return down_.dtype(); }
  at::Tensor forward(const at::Tensor& x, Pass& pass) const;
  at::Tensor backward(const at::Tensor& dy, Pass& pass) const;

  /// Keeps what `forward` would, but skips the down projection, which no gradient needs.
  void recompute(const at::Tensor& x, Pass& pass) const;
  /// `backward`, for a caller that computes the gradient of `output_bias` itself.
  at::Tensor branch_backward(const at::Tensor& dy, Pass& pass) const;
  [[nodiscard]] Parameter* output_bias() const { return down_.bias(); }

 private:
  at::Tensor project_up(const at::Tensor& x, Pass& pass) const;
  [[nodiscard]] MlpActivation activation_of(const at::Tensor& projected) const;
  [[nodiscard]] MlpActivationGradients claim_gradients(const MlpActivation& problem) const;
  [[nodiscard]] at::Tensor dropped(const at::Tensor& activated, const Pass& pass) const;
  [[nodiscard]] at::Tensor activate(const at::Tensor& projected, const Pass& pass) const;

  /// The up projection, then the gate if it is a layer of its own.
  std::vector<Linear> up_and_gate_;
  Linear down_;
  Activation activation_;
  bool fused_gate_;
  Dropout activation_dropout_;
};

}  // namespace lockstep

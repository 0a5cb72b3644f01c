#pragma once

#include <optional>
#include <vector>

#include "lockstep/models/linear.h"

namespace lockstep {

/// A block's MLP: down(f(up(x))), or with a gate, down(f(gate(x)) up(x)).
class FeedForward {
 public:
  FeedForward(Parameters& parameters, const Architecture& model, const std::string& prefix);

  [[nodiscard]] at::ScalarType dtype() const { return down_.dtype(); }
  at::Tensor forward(const at::Tensor& x, Pass& pass) const;
  at::Tensor backward(const at::Tensor& dy, Pass& pass) const;

  /// Keeps what `forward` would, without the last product, whose result no gradient needs.
  void replay(const at::Tensor& x, Pass& pass) const;
  /// `backward`, for a caller that computes the gradient of `output_bias` itself.
  at::Tensor branch_backward(const at::Tensor& dy, Pass& pass) const;
  [[nodiscard]] Parameter* output_bias() const { return down_.bias(); }

 private:
  at::Tensor widen(const at::Tensor& x, Pass& pass) const;
  [[nodiscard]] MlpActivation activation_of(const at::Tensor& wide) const;
  [[nodiscard]] at::Tensor activate(const at::Tensor& wide, const Pass& pass) const;

  /// The up projection, then the gate if there is one.
  std::vector<Linear> wide_;
  Linear down_;
  Activation activation_;
};

}  // namespace lockstep

#pragma once

#include <optional>

#include "lockstep/models/linear.h"

namespace lockstep {

/// A block's perceptron: down(f(up(x))), or with a gate, down(f(gate(x)) up(x)).
class FeedForward {
 public:
  FeedForward(Parameters& parameters, const Architecture& model, const std::string& prefix);

  [[nodiscard]] at::ScalarType dtype() const { return up_.dtype(); }
  at::Tensor forward(const at::Tensor& x, Pass& pass) const;
  at::Tensor backward(const at::Tensor& dy, Pass& pass) const;

 private:
  Linear up_, down_;
  std::optional<Linear> gate_;
  Nonlinearity nonlinearity_;
};

}  // namespace lockstep

#pragma once

#include "lockstep/models/layers.h"

namespace lockstep {

struct LinearOptions {
  double init_std = 0.02;
  bool bias = true;
};

/// x W + b, plus a LoRA adapter's output where the layer is one of the model's LoRA targets.
class Linear {
 public:
  Linear(Parameters& parameters, const Architecture& model, const std::string& name,
         std::int64_t in, std::int64_t out, const LinearOptions& options);
  Linear(Parameters& parameters, const Architecture& model, const LinearSpec& spec)
      : Linear(parameters, model, spec.name, spec.in, spec.out, {spec.init_std, spec.bias}) {}

  [[nodiscard]] at::ScalarType dtype() const { return weight_->product_dtype; }
  /// Null if it has none.
  [[nodiscard]] Parameter* bias() const { return bias_; }
  at::Tensor forward(const at::Tensor& x, Pass& pass) const;
  /// The gradient with respect to x. Given `sum`, it is added to that in place.
  at::Tensor backward(const at::Tensor& dy, Pass& pass, const at::Tensor& sum = {}) const;

 private:
  friend class StackedLinear;

  [[nodiscard]] std::int64_t width() const { return weight_->shape[transposed_ ? 1 : 0]; }
  /// `y` and `dx` are undefined where they are not needed.
  void add_adapter(const at::Tensor& x, const at::Tensor& y, Pass& pass) const;
  void add_adapter_backward(const at::Tensor& dy, const at::Tensor& dx, Pass& pass) const;

  Parameter* weight_;
  Parameter* bias_;
  bool transposed_;
  Dropout adapter_dropout_;
};

}  // namespace lockstep

#include "lockstep/ops/activation.h"

#include <ATen/ops/gelu.h>
#include <ATen/ops/gelu_backward.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/silu_backward.h>
#include <ATen/ops/tanh_backward.h>
#include <ATen/ops/threshold_backward.h>

namespace lockstep::reference {
namespace {

const char* approximation(Activation kind) { return kind == Activation::kGelu ? "none" : "tanh"; }

at::Tensor activation_forward(Activation kind, const at::Tensor& x) {
  if (kind == Activation::kRelu) return x.relu();
  if (kind == Activation::kSilu) return at::silu(x);
  if (kind == Activation::kTanh) return x.tanh();
  return at::gelu(x, approximation(kind));
}

at::Tensor activation_backward(Activation kind, const at::Tensor& x, const at::Tensor& dy) {
  if (kind == Activation::kRelu) return at::threshold_backward(dy, x, 0);
  if (kind == Activation::kSilu) return at::silu_backward(dy, x);
  if (kind == Activation::kTanh) return at::tanh_backward(dy, x.tanh());
  return at::gelu_backward(dy, x, approximation(kind));
}

at::Tensor gated_forward(Activation kind, const at::Tensor& x, const at::Tensor& factor) {
  return activation_forward(kind, x).mul_(factor);
}

GatedGradients gated_backward(Activation kind, const at::Tensor& x, const at::Tensor& factor,
                              const at::Tensor& dy) {
  return {activation_backward(kind, x, dy.mul(factor)), activation_forward(kind, x).mul_(dy)};
}

}  // namespace

ActivationOp activation() {
  return {activation_forward, activation_backward, gated_forward, gated_backward};
}

}  // namespace lockstep::reference

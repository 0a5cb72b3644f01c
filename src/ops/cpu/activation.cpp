#include "lockstep/ops/activation.h"

#include <ATen/Parallel.h>
#include <ATen/ops/empty_like.h>

#include <functional>

#include "vectorized.h"

namespace lockstep::cpu {
namespace {

using arithmetic::exponential;

/// GELU and SiLU are x times a gate between 0 and 1.
struct Gate {
  float value, slope;
};

/// (1 + tanh(u)) / 2, which is the sigmoid of 2u.
LOCKSTEP_SHARED Gate tanh_gate(float x) {
  constexpr float kLinear = 2 * 0.7978845608F;
  constexpr float kCubic = kLinear * 0.044715F;
  const float sigmoid = 1.0F / (1.0F + exponential(-x * (kLinear + (kCubic * x * x))));
  // An exact zero far out keeps denormal numbers from the next product.
  const float value = x < -8.0F ? 0.0F : sigmoid;
  return {value, value * (1.0F - value) * (kLinear + (3 * kCubic * x * x))};
}

/// The normal distribution function, by Abramowitz and Stegun's formula 7.1.26 (error 1.5e-7).
LOCKSTEP_SHARED Gate normal_gate(float x) {
  const float t = 1.0F / (1.0F + (0.3275911F * 0.70710678F * fabsf(x)));
  float series = 1.061405429F;
  series = (series * t) - 1.453152027F;
  series = (series * t) + 1.421413741F;
  series = (series * t) - 0.284496736F;
  series = (series * t) + 0.254829592F;
  const float bell = exponential(-0.5F * x * x);
  const float tail = 0.5F * series * t * bell;
  return {x < 0 ? tail : 1.0F - tail, 0.39894228F * bell};
}

LOCKSTEP_VECTORIZED void gelu(bool exact, const float* x, float* y, std::int64_t count) {
  if (exact) {
#pragma omp simd
    for (std::int64_t i = 0; i < count; ++i) y[i] = x[i] * normal_gate(x[i]).value;
    return;
  }
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) y[i] = x[i] * tanh_gate(x[i]).value;
}

LOCKSTEP_SHARED float derivative(Gate gate, float x) { return gate.value + (x * gate.slope); }

LOCKSTEP_VECTORIZED void gelu_backward(bool exact, const float* x, float* dy, std::int64_t count) {
  if (exact) {
#pragma omp simd
    for (std::int64_t i = 0; i < count; ++i) dy[i] *= derivative(normal_gate(x[i]), x[i]);
    return;
  }
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) dy[i] *= derivative(tanh_gate(x[i]), x[i]);
}

LOCKSTEP_SHARED Gate sigmoid_gate(float x) {
  const float value = x < -60.0F ? 0.0F : 1.0F / (1.0F + exponential(-x));
  return {value, value * (1.0F - value)};
}

LOCKSTEP_VECTORIZED void swiglu(const float* x, const float* factor, float* y, std::int64_t count) {
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) y[i] = x[i] * sigmoid_gate(x[i]).value * factor[i];
}

/// `dy` becomes the gradient by x.
LOCKSTEP_VECTORIZED void swiglu_backward(const float* x, const float* factor, float* dy,
                                         float* d_factor, std::int64_t count) {
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) {
    const Gate gate = sigmoid_gate(x[i]);
    d_factor[i] = dy[i] * x[i] * gate.value;
    dy[i] *= factor[i] * derivative(gate, x[i]);
  }
}

bool is_gelu(Activation kind) { return kind == Activation::kGelu || kind == Activation::kGeluTanh; }

at::Tensor widened(const at::Tensor& x) { return x.to(at::kFloat).contiguous(); }

at::Tensor room_like(const at::Tensor& x) {
  return at::empty_like(x, at::kFloat, at::MemoryFormat::Contiguous);
}

/// Calls `kernel(pointer into each tensor..., count)` on parts of equally long tensors.
template <class Kernel, class... Tensors>
void run(const Kernel& kernel, const at::Tensor& first, const Tensors&... rest) {
  at::parallel_for(0, first.numel(), kGrain, [&](std::int64_t begin, std::int64_t end) {
    kernel(floats(first) + begin, (floats(rest) + begin)..., end - begin);
  });
}

at::Tensor forward(Activation kind, const at::Tensor& x) {
  if (!is_gelu(kind)) return reference::activation().forward(kind, x);
  const at::Tensor y = room_like(x);
  run(std::bind_front(gelu, kind == Activation::kGelu), widened(x), y);
  return y.to(x.scalar_type());
}

at::Tensor backward(Activation kind, const at::Tensor& x, const at::Tensor& dy) {
  if (!is_gelu(kind)) return reference::activation().backward(kind, x, dy);
  const at::Tensor dx = widened(dy);
  run(std::bind_front(gelu_backward, kind == Activation::kGelu), widened(x), dx);
  return dx.to(x.scalar_type());
}

at::Tensor gated_forward(Activation kind, const at::Tensor& x, const at::Tensor& factor) {
  if (kind != Activation::kSilu) return reference::activation().gated_forward(kind, x, factor);
  const at::Tensor y = room_like(x);
  run(&swiglu, widened(x), widened(factor), y);
  return y.to(x.scalar_type());
}

GatedGradients gated_backward(Activation kind, const at::Tensor& x, const at::Tensor& factor,
                              const at::Tensor& dy) {
  if (kind != Activation::kSilu) return reference::activation().gated_backward(kind, x, factor, dy);
  const at::Tensor dx = widened(dy);
  const at::Tensor d_factor = room_like(x);
  run(&swiglu_backward, widened(x), widened(factor), dx, d_factor);
  return {dx.to(x.scalar_type()), d_factor.to(x.scalar_type())};
}

}  // namespace

ActivationOp activation() { return {forward, backward, gated_forward, gated_backward}; }

}  // namespace lockstep::cpu

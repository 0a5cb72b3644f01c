#include "lockstep/ops/activation.h"

#include <ATen/Parallel.h>
#include <ATen/ops/empty_like.h>

#include "vectorized.h"

namespace lockstep::cpu {
namespace {

using arithmetic::exponential;

/// GELU is x times a gate between 0 and 1.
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

bool is_gelu(Activation kind) { return kind == Activation::kGelu || kind == Activation::kGeluTanh; }

/// Runs an element-wise kernel from `x` into the contiguous fp32 tensor `result`.
at::Tensor run(decltype(gelu)* kernel, Activation kind, const at::Tensor& x,
               const at::Tensor& result) {
  const at::Tensor wide = x.to(at::kFloat).contiguous();
  const float* in = wide.const_data_ptr<float>();
  auto* out = result.data_ptr<float>();
  at::parallel_for(0, x.numel(), kGrain, [&](std::int64_t begin, std::int64_t end) {
    kernel(kind == Activation::kGelu, in + begin, out + begin, end - begin);
  });
  return result.to(x.scalar_type());
}

at::Tensor forward(Activation kind, const at::Tensor& x) {
  if (!is_gelu(kind)) return reference::activation().forward(kind, x);
  return run(gelu, kind, x, at::empty_like(x, at::kFloat, at::MemoryFormat::Contiguous));
}

at::Tensor backward(Activation kind, const at::Tensor& x, const at::Tensor& dy) {
  if (!is_gelu(kind)) return reference::activation().backward(kind, x, dy);
  return run(gelu_backward, kind, x, dy.to(at::kFloat).contiguous());
}

}  // namespace

ActivationOp activation() { return {forward, backward}; }

}  // namespace lockstep::cpu

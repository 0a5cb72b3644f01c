#pragma once

#include "lockstep/ops/arithmetic.h"

// The activation functions of the CPU and CUDA kernels. No branch stops a loop from vectorizing.

namespace lockstep::arithmetic {

/// A copy of `Activation`, for code that cannot include LibTorch.
enum class Function { kGelu, kGeluTanh, kRelu, kSilu, kTanh };

/// fast_exp and fast_reciprocal use GPU intrinsics, without which the kernels would be
/// compute-bound rather than memory-bound.
LOCKSTEP_SHARED float fast_exp(float x) {
#ifdef __CUDA_ARCH__
  return __expf(x);
#else
  return exponential(x);
#endif
}

LOCKSTEP_SHARED float fast_reciprocal(float x) {
#ifdef __CUDA_ARCH__
  return __fdividef(1.0F, x);
#else
  return 1.0F / x;
#endif
}

/// Gemma's soft cap: cap tanh(x / cap).
LOCKSTEP_SHARED float soft_cap(float x, float cap) {
  const float falloff = fast_exp(fabsf(x) * (-2.0F / cap));
  return (x < 0 ? -cap : cap) * (1.0F - falloff) * fast_reciprocal(1.0F + falloff);
}

/// Its derivative, from its result.
LOCKSTEP_SHARED float soft_cap_slope(float capped, float cap) {
  return 1.0F - (capped * capped * (1.0F / (cap * cap)));
}

/// GELU and SiLU are x times a gate between 0 and 1.
struct Gate {
  float value, slope;
};

/// (1 + tanh(u)) / 2, which is the sigmoid of 2u.
LOCKSTEP_SHARED Gate tanh_gate(float x) {
  constexpr float kLinear = 2 * 0.7978845608F;
  constexpr float kCubic = kLinear * 0.044715F;
  const float sigmoid = fast_reciprocal(1.0F + fast_exp(-x * (kLinear + (kCubic * x * x))));
  // An exact zero for very negative x keeps denormal numbers out of the next matmul.
  const float value = x < -8.0F ? 0.0F : sigmoid;
  return {value, value * (1.0F - value) * (kLinear + (3 * kCubic * x * x))};
}

/// The standard normal CDF, by Abramowitz and Stegun's formula 7.1.26 (error 1.5e-7).
LOCKSTEP_SHARED Gate normal_gate(float x) {
  const float t = fast_reciprocal(1.0F + (0.3275911F * 0.70710678F * fabsf(x)));
  float series = 1.061405429F;
  series = (series * t) - 1.453152027F;
  series = (series * t) + 1.421413741F;
  series = (series * t) - 0.284496736F;
  series = (series * t) + 0.254829592F;
  const float bell = fast_exp(-0.5F * x * x);
  const float tail = 0.5F * series * t * bell;
  return {x < 0 ? tail : 1.0F - tail, 0.39894228F * bell};
}

LOCKSTEP_SHARED Gate sigmoid_gate(float x) {
  const float value = x < -60.0F ? 0.0F : fast_reciprocal(1.0F + fast_exp(-x));
  return {value, value * (1.0F - value)};
}

struct Activated {
  float value, derivative;
};

LOCKSTEP_SHARED Activated times_gate(float x, Gate gate) {
  return {x * gate.value, gate.value + (x * gate.slope)};
}

template <Function kFunction>
LOCKSTEP_SHARED Activated activate(float x) {
  if constexpr (kFunction == Function::kGelu) {
    return times_gate(x, normal_gate(x));
  } else if constexpr (kFunction == Function::kGeluTanh) {
    return times_gate(x, tanh_gate(x));
  } else if constexpr (kFunction == Function::kSilu) {
    return times_gate(x, sigmoid_gate(x));
  } else if constexpr (kFunction == Function::kRelu) {
    return {x < 0 ? 0.0F : x, x > 0 ? 1.0F : 0.0F};
  } else {
    const float value = tanhf(x);
    return {value, 1.0F - (value * value)};
  }
}

/// Calls `loop.run<function>()`, so that the choice is made outside the loop.
template <class Loop>
LOCKSTEP_SHARED void with_function(Function function, Loop& loop) {
  switch (function) {
    case Function::kGelu:
      return loop.template run<Function::kGelu>();
    case Function::kGeluTanh:
      return loop.template run<Function::kGeluTanh>();
    case Function::kRelu:
      return loop.template run<Function::kRelu>();
    case Function::kSilu:
      return loop.template run<Function::kSilu>();
    case Function::kTanh:
      return loop.template run<Function::kTanh>();
  }
}

}  // namespace lockstep::arithmetic

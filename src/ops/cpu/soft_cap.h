#pragma once

#include "../activation_math.h"
#include "vectorized.h"

namespace lockstep::cpu {

/// Applies the soft cap in place. Its derivatives go to `slopes`, unless that is null.
LOCKSTEP_SHARED void cap_row(float* x, float* slopes, int count, float cap) {
#pragma omp simd
  for (int i = 0; i < count; ++i) x[i] = arithmetic::soft_cap(x[i], cap);
  if (slopes == nullptr) return;
#pragma omp simd
  for (int i = 0; i < count; ++i) slopes[i] = arithmetic::soft_cap_slope(x[i], cap);
}

LOCKSTEP_SHARED void multiply_row(float* x, const float* factors, int count) {
#pragma omp simd
  for (int i = 0; i < count; ++i) x[i] *= factors[i];
}

}  // namespace lockstep::cpu

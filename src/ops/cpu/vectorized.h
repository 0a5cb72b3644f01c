#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <limits>

#include "lockstep/ops/arithmetic.h"

// The compiler builds a marked function once per instruction set and the loader picks one, so one
// binary runs at full speed on every node of a mixed cluster.
#if defined(__x86_64__) && !defined(__clang__)
#define LOCKSTEP_VECTORIZED [[gnu::target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")]]
#else
#define LOCKSTEP_VECTORIZED
#endif

namespace lockstep::cpu {

/// About as many elements as are worth handing to another thread.
inline constexpr std::int64_t kGrain = 16384;

inline std::int64_t row_grain(std::int64_t columns) { return (kGrain / columns) + 1; }

/// Null for an undefined tensor.
inline float* floats(const at::Tensor& tensor) {
  if (!tensor.defined()) return nullptr;
  TORCH_CHECK(tensor.is_contiguous(), "a CPU kernel needs a contiguous tensor");
  return tensor.data_ptr<float>();
}

LOCKSTEP_SHARED float largest(const float* x, int count) {
  float top = -std::numeric_limits<float>::infinity();
#pragma omp simd reduction(max : top) simdlen(16)
  for (int i = 0; i < count; ++i) top = x[i] > top ? x[i] : top;
  return top;
}

}  // namespace lockstep::cpu

#pragma once

#include "grid.h"

// Warp and block reductions. Every participating thread gets the result, which is deterministic.

namespace lockstep::kernels {

struct Sum {
  __device__ float operator()(float a, float b) const { return a + b; }
};

struct Largest {
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

/// Reduces within aligned groups of `lanes`, a power of two. The whole warp has to call it.
template <class Combine>
__device__ float reduce_lanes(float value, Combine combine, int lanes = kWarp) {
  for (int distance = lanes / 2; distance > 0; distance /= 2)
    value = combine(value, __shfl_xor_sync(0xffffffffU, value, distance));
  return value;
}

template <int kCount, class Combine>
__device__ void reduce_block(float (&values)[kCount], Combine combine) {
  __shared__ float by_warp[kCount][kWarp];
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    const float own = reduce_lanes(values[i], combine);
    if (lane_index() == 0) by_warp[i][warp_index()] = own;
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    values[i] = by_warp[i][0];
    for (int warp = 1; warp < thread_count() / kWarp; ++warp)
      values[i] = combine(values[i], by_warp[i][warp]);
  }
  __syncthreads();  // The next call reuses the shared memory.
}

template <class Combine>
__device__ float reduce_block(float value, Combine combine) {
  float values[] = {value};
  reduce_block(values, combine);
  return values[0];
}

}  // namespace lockstep::kernels

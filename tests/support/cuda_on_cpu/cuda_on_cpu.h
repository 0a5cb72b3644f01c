#pragma once

#include <c10/util/BFloat16.h>
#include <c10/util/Half.h>

#include <cmath>
#include <cstdint>

#include "fibers.h"

// The subset of CUDA C++ that our kernels use, for a host compiler. It is included before each
// kernel's source.

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the names are CUDA's.
#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
// Blocks run one at a time.
#define __shared__ static

inline const auto& threadIdx = lockstep::fibers::position.thread;
inline const auto& blockIdx = lockstep::fibers::position.block;
inline const auto& blockDim = lockstep::fibers::position.block_size;
inline const auto& gridDim = lockstep::fibers::position.grid_size;

struct dim3 : lockstep::fibers::Index {
  dim3(unsigned across, unsigned down, unsigned deep) : Index{across, down, deep} {}
};

/// UBSan checks the alignment that a GPU would fault on.
struct alignas(16) uint4 {
  std::uint32_t x, y, z, w;
};

using __half = c10::Half;
using __nv_bfloat16 = c10::BFloat16;

struct alignas(4) __half2 {
  __half x, y;
};
struct alignas(4) __nv_bfloat162 {
  __nv_bfloat16 x, y;
};

inline __half2 __floats2half2_rn(float x, float y) { return {x, y}; }
inline __nv_bfloat162 __floats2bfloat162_rn(float x, float y) { return {x, y}; }
inline __half __ushort_as_half(std::uint16_t bits) { return {bits, __half::from_bits()}; }
inline float __half2float(__half x) { return x; }
inline float __fmul_rn(float a, float b) {
  volatile const float product = a * b;
  return product;
}
// The newest C libraries declare one of this name.
#define rsqrtf(x) (1 / std::sqrt(static_cast<float>(x)))

inline void __syncthreads() { lockstep::fibers::barrier(); }
inline float __shfl_xor_sync(unsigned /*all_lanes*/, float value, int distance) {
  return lockstep::fibers::shuffle_xor(value, distance);
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace lockstep::kernels {

template <class Arguments>
void run_grid(void (*kernel)(Arguments), dim3 grid, int threads, void* /*stream*/,
              const Arguments& arguments) {
  fibers::run_grid(grid, threads, [&] { kernel(arguments); });
}

}  // namespace lockstep::kernels

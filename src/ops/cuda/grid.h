#pragma once

#include "arguments.h"

// The tests compile the kernels for the CPU, replacing this section with cuda_on_cpu.h.
#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>

namespace lockstep::kernels {

template <class Arguments>
void run_grid(void (*kernel)(Arguments), dim3 grid, int threads, Stream stream,
              const Arguments& arguments) {
  kernel<<<grid, threads, 0, static_cast<cudaStream_t>(stream)>>>(arguments);
}

}  // namespace lockstep::kernels
#endif

// Kernel launch and thread indexing helpers.

namespace lockstep::kernels {

inline constexpr int kWarp = 32;

LOCKSTEP_SHARED int parts_of(int count, int size) { return (count + size - 1) / size; }
LOCKSTEP_SHARED int smaller(int a, int b) { return a < b ? a : b; }

struct Grid {
  int x = 1, y = 1, z = 1;
};

/// CUDA refuses an empty grid.
template <class Arguments>
void launch_grid(void (*kernel)(Arguments), Grid grid, int threads, Stream stream,
                 const Arguments& arguments) {
  if (grid.x == 0 || grid.y == 0 || grid.z == 0) return;
  run_grid(kernel, dim3(grid.x, grid.y, grid.z), threads, stream, arguments);
}

/// Calls `work` with a value of the element's type.
template <class Work>
void with_type(Element element, const Work& work) {
  switch (element) {
    case Element::kFloat:
      return work(float{});
    case Element::kHalf:
      return work(__half{});
    case Element::kBFloat16:
      return work(__nv_bfloat16{});
  }
}

__device__ inline int thread_index() { return static_cast<int>(threadIdx.x); }
__device__ inline int thread_count() { return static_cast<int>(blockDim.x); }
__device__ inline int block_index() { return static_cast<int>(blockIdx.x); }
__device__ inline int block_count() { return static_cast<int>(gridDim.x); }
__device__ inline int lane_index() { return thread_index() % kWarp; }
__device__ inline int warp_index() { return thread_index() / kWarp; }

}  // namespace lockstep::kernels

#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>

namespace null_gpu {

/// `handle` is what launches will name it by. The mangled `name` must outlive them.
void register_kernel(const void* handle, const char* name);
cudaError_t allow_shared_bytes(const void* handle, int bytes);
/// Checks a launch against the GPU's limits, and counts it.
cudaError_t launch(const void* handle, dim3 grid, dim3 block, std::size_t shared_bytes,
                   cudaStream_t stream);
/// Occupancy from threads and shared memory only, as a kernel's register count is unknown.
int blocks_per_multiprocessor(int threads, std::size_t shared_bytes);

}  // namespace null_gpu

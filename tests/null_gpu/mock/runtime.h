#pragma once

#include <cuda_runtime_api.h>

#include <string_view>

namespace null_gpu {

/// Keeps the error for cudaGetLastError, which is how a launch reports one.
cudaError_t fail(cudaError_t error);
/// The same for a call that the program should not have made.
cudaError_t fail(cudaError_t error, std::string_view call, std::string_view reason);

/// The default streams are the current device's.
int device_of(cudaStream_t stream);

}  // namespace null_gpu

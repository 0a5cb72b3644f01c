// The CUDA runtime: devices and errors.
#include <algorithm>
#include <cstring>
#include <utility>

#include "card.h"
#include "devices.h"
#include "runtime.h"
#include "trace.h"

namespace null_gpu {
namespace {

thread_local cudaError_t last_error = cudaSuccess;

cudaError_t no_such_device(std::string_view call) {
  return fail(cudaErrorInvalidDevice, call, "there is no such device");
}

}  // namespace

cudaError_t fail(cudaError_t error) { return last_error = error; }

cudaError_t fail(cudaError_t error, std::string_view call, std::string_view reason) {
  return refuse(fail(error), call, reason);
}

}  // namespace null_gpu

using namespace null_gpu;

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }
cudaError_t cudaPeekAtLastError() { return last_error; }

const char* cudaGetErrorString(cudaError_t error) {
  if (error == cudaSuccess) return "no error";
  if (error == cudaErrorNoDevice) return "no CUDA-capable device is detected";
  return error == cudaErrorMemoryAllocation ? "out of memory" : "refused by the null GPU";
}

cudaError_t cudaDriverGetVersion(int* version) {
  *version = kDriverCudaVersion;
  return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = device_count();
  return *count > 0 ? cudaSuccess : fail(cudaErrorNoDevice);
}

cudaError_t cudaGetDevice(int* device) {
  *device = current_device();
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  if (!is_device(device)) return no_such_device(__func__);
  current_device() = device;
  use_context();
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  if (!is_device(device)) return no_such_device(__func__);
  const std::optional<int> known = card_attribute(attribute);
  if (!known)
    return fail(cudaErrorInvalidValue, __func__, std::to_string(attribute) + " is not mocked");
  *value = *known;
  return cudaSuccess;
}

cudaError_t cudaDeviceCanAccessPeer(int* can, int device, int peer) {
  if (!is_device(device) || !is_device(peer)) return no_such_device(__func__);
  *can = 0;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  if (!is_device(device)) return no_such_device(__func__);
  cudaDeviceProp& p = *properties = {};
  std::strncpy(p.name, card().name, sizeof p.name - 1);
  std::ranges::copy(uuid_of(index_of(device)), p.uuid.bytes);
  p.pciBusID = index_of(device) + 1;
  p.major = card().capability / 10;
  p.minor = card().capability % 10;
  p.totalGlobalMem = card().memory_bytes;
  p.l2CacheSize = card().l2_bytes;
  p.unifiedAddressing = 1;
  p.warpSize = 32;
  p.multiProcessorCount = card().multiprocessors;
  p.maxThreadsPerMultiProcessor = card().threads_per_multiprocessor;
  p.maxBlocksPerMultiProcessor = card().blocks_per_multiprocessor;
  p.regsPerBlock = p.regsPerMultiprocessor = *card_attribute(cudaDevAttrMaxRegistersPerBlock);
  p.maxThreadsPerBlock = kMostThreadsPerBlock;
  std::ranges::copy(kLargestBlock, p.maxThreadsDim);
  std::ranges::copy(kLargestGrid, p.maxGridSize);
  p.sharedMemPerBlock = kDefaultSharedBytes;
  p.sharedMemPerBlockOptin = card().most_shared_bytes;
  p.sharedMemPerMultiprocessor = card().shared_bytes_per_multiprocessor;
  return cudaSuccess;
}

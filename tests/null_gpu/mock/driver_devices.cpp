// The CUDA driver: devices, contexts, and the lookup of driver entry points.
#include <cuda.h>
#include <dlfcn.h>

#include "card.h"
#include "devices.h"
#include "runtime.h"
#include "trace.h"

using namespace null_gpu;

// A device's primary context, the only kind there is. CUDA's headers leave it opaque.
struct CUctx_st {};  // NOLINT(readability-identifier-naming)

namespace {

std::array<CUctx_st, kMostCards> primary_contexts;

CUresult no_such_device(std::string_view call) {
  return refuse(CUDA_ERROR_INVALID_DEVICE, call, "there is no such device");
}

CUresult unmocked_function() {
  return refuse(CUDA_ERROR_NOT_SUPPORTED, "a driver function", "it is not mocked");
}

}  // namespace

extern "C" {

// LibTorch looks up many functions that it never calls, and insists on finding them.
cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned,
                                             unsigned long long,
                                             cudaDriverEntryPointQueryResult* result) {
  static void* const self = dlopen("libnull_gpu.so", RTLD_LAZY | RTLD_NOLOAD);
  *function = dlsym(self, (std::string(name) + "_v2").c_str());
  if (*function == nullptr) *function = dlsym(self, name);
  if (*function == nullptr) *function = reinterpret_cast<void*>(&unmocked_function);
  if (result != nullptr) *result = cudaDriverEntryPointSuccess;
  return cudaSuccess;
}

cudaError_t cudaGetDriverEntryPoint(const char* name, void** function, unsigned long long flags,
                                    cudaDriverEntryPointQueryResult* result) {
  return cudaGetDriverEntryPointByVersion(name, function, CUDA_VERSION, flags, result);
}
}

CUresult cuInit(unsigned) { return device_count() > 0 ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE; }

CUresult cuDriverGetVersion(int* version) {
  *version = kDriverCudaVersion;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char** text) {
  // The two interfaces number these errors alike.
  *text = cudaGetErrorString(static_cast<cudaError_t>(error));
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  *count = device_count();
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  if (!is_device(ordinal)) return no_such_device(__func__);
  *device = ordinal;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return static_cast<CUresult>(
      cudaDeviceGetAttribute(value, static_cast<cudaDeviceAttr>(attribute), device));
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  if (!is_device(device)) return no_such_device(__func__);
  *flags = 0;
  *active = has_context(device) ? 1 : 0;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  if (!is_device(device)) return no_such_device(__func__);
  use_context(device);
  *context = &primary_contexts[device];
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  *context = has_context(current_device()) ? &primary_contexts[current_device()] : nullptr;
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  if (context != nullptr) current_device() = static_cast<int>(context - primary_contexts.data());
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice* device) {
  *device = current_device();
  return has_context(*device) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

#if CUDA_VERSION >= 12090
// Newer versions of LibTorch listen to the driver's error log. This one's stays empty.
CUresult cuLogsRegisterCallback(CUlogsCallback, void*, CUlogsCallbackHandle*) {
  return CUDA_SUCCESS;
}
CUresult cuLogsUnregisterCallback(CUlogsCallbackHandle) { return CUDA_SUCCESS; }

CUresult cuLogsCurrent(CUlogIterator* position, unsigned) {
  *position = 0;
  return CUDA_SUCCESS;
}
#endif

// The CUDA driver: kernels that are compiled at run time, by NVRTC or Triton.
#include <cuda.h>

#include <list>

#include "card.h"
#include "devices.h"
#include "kernels.h"
#include "trace.h"

using namespace null_gpu;

// CUDA's headers leave these two opaque.
struct CUfunc_st {  // NOLINT(readability-identifier-naming)
  std::string name;
};

struct CUmod_st {  // NOLINT(readability-identifier-naming)
  std::list<CUfunc_st> functions;
};

CUresult cuModuleLoadData(CUmodule* module, const void*) {
  use_context();
  *module = new CUmod_st;
  return CUDA_SUCCESS;
}

CUresult cuModuleLoad(CUmodule* module, const char*) { return cuModuleLoadData(module, nullptr); }

CUresult cuModuleUnload(CUmodule module) {
  delete module;
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  *function = &module->functions.emplace_back(CUfunc_st{name});
  register_kernel(*function, (*function)->name.c_str());
  return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
  cudaFuncAttributes known{};
  cudaFuncGetAttributes(&known, function);
  switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
      *value = known.maxThreadsPerBlock;
      return CUDA_SUCCESS;
    case CU_FUNC_ATTRIBUTE_NUM_REGS:
      *value = known.numRegs;
      return CUDA_SUCCESS;
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES:
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES:
      *value = 0;
      return CUDA_SUCCESS;
    default:
      return refuse(CUDA_ERROR_INVALID_VALUE, __func__,
                    std::to_string(attribute) + " is not mocked");
  }
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  return static_cast<CUresult>(
      cudaFuncSetAttribute(function, static_cast<cudaFuncAttribute>(attribute), value));
}

// A hint, which a real driver may ignore too.
CUresult cuFuncSetCacheConfig(CUfunction, CUfunc_cache) { return CUDA_SUCCESS; }

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction, int threads,
                                                     size_t shared_bytes) {
  *blocks = blocks_per_multiprocessor(threads, shared_bytes);
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void**, void**) {
  const cudaError_t error =
      launch(function, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes, stream);
  return error == cudaSuccess ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** arguments,
                          void** extra) {
  return cuLaunchKernel(function, config->gridDimX, config->gridDimY, config->gridDimZ,
                        config->blockDimX, config->blockDimY, config->blockDimZ,
                        config->sharedMemBytes, config->hStream, arguments, extra);
}

// Triton does not load without these two, which it calls only to print from a kernel.
CUresult cuCtxGetLimit(size_t*, CUlimit) {
  return refuse(CUDA_ERROR_UNSUPPORTED_LIMIT, __func__, "it is not mocked");
}
CUresult cuCtxSetLimit(CUlimit, size_t) {
  return refuse(CUDA_ERROR_UNSUPPORTED_LIMIT, __func__, "it is not mocked");
}

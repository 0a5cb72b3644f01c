// Makes the calls that its argument names, and exits with 1 if the last of them fails.
#include <cublas_v2.h>
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <nccl.h>

#include <array>
#include <functional>
#include <map>
#include <string>

// nvcc's host code registers each kernel so.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" void __cudaRegisterFunction(void**, const char*, char*, const char*, int, uint3*, uint3*,
                                       dim3*, dim3*, int*);

namespace {

constexpr std::size_t kBytes = 4096;
constexpr std::size_t kPage = 2 << 20;
constexpr char kKernel = 0;

char* allocate() {
  void* pointer = nullptr;
  cudaMalloc(&pointer, kBytes);
  return static_cast<char*>(pointer);
}

int launch(dim3 grid, dim3 block, int shared_bytes = 0, bool opt_in = false) {
  __cudaRegisterFunction(nullptr, &kKernel, nullptr, "kernel", -1, nullptr, nullptr, nullptr,
                         nullptr, nullptr);
  if (opt_in)
    cudaFuncSetAttribute(&kKernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes);
  return cudaLaunchKernel(&kKernel, grid, block, nullptr, shared_bytes, nullptr);
}

/// Three square matrices, each in an allocation that fits 32 x 32 floats.
int multiply(int side, int leading, cudaDataType b_type = CUDA_R_32F) {
  cublasHandle_t handle = nullptr;
  cublasCreate(&handle);
  const float one = 1;
  return cublasGemmEx(handle, CUBLAS_OP_N, CUBLAS_OP_T, side, side, side, &one, allocate(),
                      CUDA_R_32F, leading, allocate(), b_type, leading, &one, allocate(),
                      CUDA_R_32F, leading, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
}

int download(std::size_t bytes, bool pinned) {
  static std::array<char, 2 * kBytes> pageable;
  void* host = pageable.data();
  if (pinned) cudaMallocHost(&host, pageable.size());
  return cudaMemcpyAsync(host, allocate(), bytes, cudaMemcpyDeviceToHost, nullptr);
}

/// In place, as rank 1 of 2.
int gather(std::size_t offset, std::size_t bytes) {
  ncclUniqueId id{};
  ncclGetUniqueId(&id);
  ncclComm_t communicator = nullptr;
  ncclCommInitRank(&communicator, 2, id, 1);
  char* whole = allocate();
  return ncclAllGather(whole + offset, whole, bytes / 4, ncclFloat, communicator, nullptr);
}

/// Maps three pages of a segment, unmaps the last, and clears the first `pages`.
int clear_segment(std::size_t pages) {
  CUdeviceptr segment = 0;
  cuMemAddressReserve(&segment, 4 * kPage, 0, 0, 0);
  const CUmemAllocationProp on_first_device{};
  for (std::size_t i = 0; i < 3; ++i) {
    CUmemGenericAllocationHandle handle = 0;
    cuMemCreate(&handle, kPage, &on_first_device, 0);
    cuMemMap(segment + (i * kPage), kPage, 0, handle, 0);
    cuMemRelease(handle);
  }
  const CUmemAccessDesc access{};
  cuMemSetAccess(segment, 3 * kPage, &access, 1);
  cuMemUnmap(segment + (2 * kPage), kPage);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return cudaMemsetAsync(reinterpret_cast<void*>(segment), 0, pages * kPage, nullptr);
}

int allocate_gibibytes(std::size_t count) {
  void* pointer = nullptr;
  return cudaMalloc(&pointer, count << 30U);
}

}  // namespace

int main(int count, char** arguments) {
  const std::map<std::string, std::function<int()>> cases = {
      {"launch", [] { return launch({70000, 65535}, 1024, 48 << 10); }},
      {"empty_grid", [] { return launch(0, 32); }},
      {"tall_grid", [] { return launch({1, 65536}, 32); }},
      {"large_block", [] { return launch(1, {64, 32}); }},
      {"shared_memory", [] { return launch(1, 32, 80 << 10); }},
      {"shared_memory_opted_in", [] { return launch(1, 32, 80 << 10, true); }},
      {"product", [] { return multiply(32, 32); }},
      {"long_product", [] { return multiply(32, 33); }},
      {"narrow_product", [] { return multiply(32, 31); }},
      {"mixed_product", [] { return multiply(32, 32, CUDA_R_16F); }},
      {"pinned_copy", [] { return download(kBytes, true); }},
      {"pageable_copy", [] { return download(kBytes, false); }},
      {"long_copy", [] { return download(kBytes + 1, true); }},
      {"status", [] { return download(16, true); }},
      {"gather", [] { return gather(kBytes / 2, kBytes / 2); }},
      {"long_gather", [] { return gather(0, kBytes); }},
      {"shifted_gather", [] { return gather(0, kBytes / 2); }},
      {"segment", [] { return clear_segment(2); }},
      {"unmapped_page", [] { return clear_segment(3); }},
      {"stream_wait", [] { return cudaStreamSynchronize(nullptr); }},
      {"free", [] { return cudaFree(allocate()); }},
      {"second_device", [] { return cudaSetDevice(1); }},
      {"20_gibibytes", [] { return allocate_gibibytes(20); }},
      {"host_access", [] { return *static_cast<volatile char*>(allocate()); }},
  };
  if (count != 2 || !cases.contains(arguments[1])) return 2;
  return cases.find(arguments[1])->second() == 0 ? 0 : 1;
}

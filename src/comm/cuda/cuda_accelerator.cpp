#include <ATen/Context.h>
#include <c10/core/AllocatorConfig.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAFunctions.h>
#include <cuda.h>
#include <cuda_runtime_api.h>

#include "lockstep/base/error.h"
#include "lockstep/comm/accelerator.h"
#include "real_nccl.h"

namespace lockstep {
namespace {

/// The hex digits of an NVML UUID, without its "GPU-" or "MIG-" prefix and dashes.
std::string digits_of(std::string uuid) {
  uuid.erase(0, uuid.find('-'));
  std::erase(uuid, '-');
  return uuid;
}

/// CUDA's device order may differ from NVML's, so match by UUID. This creates no CUDA context.
c10::DeviceIndex ordinal_of(const Gpu& gpu) {
  int count = 0;
  C10_CUDA_CHECK(cudaGetDeviceCount(&count));
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    cudaDeviceProp properties{};
    C10_CUDA_CHECK(cudaGetDeviceProperties(&properties, ordinal));
    std::string digits;
    for (const char byte : properties.uuid.bytes)
      digits += fmt::format("{:02x}", static_cast<unsigned char>(byte));
    if (digits == digits_of(gpu.uuid)) return static_cast<c10::DeviceIndex>(ordinal);
  }
  // Some drivers give a MIG instance its parent's UUID, but a process sees one instance only.
  if (count == 1 && gpu.uuid.starts_with("MIG-")) return 0;
  throw InputError(
      "devices: CUDA does not show GPU {} ({}). CUDA_VISIBLE_DEVICES may count in another order "
      "than "
      "nvidia-smi: set CUDA_DEVICE_ORDER=PCI_BUS_ID, or list UUIDs in it",
      gpu.index, gpu.uuid);
}

/// Packed batches change size at every step, which fragments an allocator of fixed segments. The
/// user's own allocator settings take precedence.
void use_expandable_segments(c10::DeviceIndex ordinal) {
  const Environment environment = Environment::of_this_process();
  if (environment.get("PYTORCH_ALLOC_CONF") || environment.get("PYTORCH_CUDA_ALLOC_CONF")) return;
  // Some vGPUs lack virtual memory management. The runtime API has no enum for this driver
  // attribute.
  constexpr auto kCanMap =
      static_cast<cudaDeviceAttr>(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED);
  int can_map = 0;
  if (cudaDeviceGetAttribute(&can_map, kCanMap, ordinal) != cudaSuccess) cudaGetLastError();
  if (can_map != 0) c10::CachingAllocator::setAllocatorSettings("expandable_segments:True");
}

class CudaAccelerator final : public Accelerator {
 public:
  [[nodiscard]] std::string description() const override {
    return fmt::format("CUDA {}.{}", CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10);
  }

  [[nodiscard]] Inventory inventory() const override { return read_inventory(CUDART_VERSION); }

  at::Device open(const Gpu& gpu) override {
    ordinal_ = ordinal_of(gpu);
    // Set the device before LibTorch initializes CUDA, which would otherwise create a context on
    // GPU 0.
    C10_CUDA_CHECK(cudaSetDevice(ordinal_));
    use_expandable_segments(ordinal_);
    at::globalContext().lazyInitDevice(at::kCUDA);
    return {at::kCUDA, ordinal_};
  }

  [[nodiscard]] std::int64_t peak_allocated_bytes() const override {
    return c10::cuda::CUDACachingAllocator::getDeviceStats(ordinal_).allocated_bytes[0].peak;
  }

  std::unique_ptr<NcclApi> make_nccl() override { return make_real_nccl(); }

 private:
  c10::DeviceIndex ordinal_ = 0;
};

}  // namespace

std::unique_ptr<Accelerator> make_accelerator() { return std::make_unique<CudaAccelerator>(); }

}  // namespace lockstep

// The CUDA runtime: allocations.
#include <cstdlib>
#include <memory>

#include "devices.h"
#include "memory.h"
#include "runtime.h"
#include "shared.h"
#include "trace.h"

using namespace null_gpu;

namespace {

constexpr std::size_t kPageBytes = 4096;

struct Allocations {
  struct Block {
    int device;
    std::unique_ptr<Reservation> addresses;
  };

  std::map<void*, Block> on_device;
  std::map<void*, std::size_t> pinned;
};

}  // namespace

cudaError_t cudaMalloc(void** pointer, size_t bytes) {
  use_context();
  *pointer = nullptr;
  if (bytes == 0) return cudaSuccess;
  auto addresses = std::make_unique<Reservation>(bytes, kPageBytes);
  const Shared<Allocations> allocations;
  const Shared<Memory> memory;
  // Not a misuse: the caching allocator empties its cache and tries again.
  if (addresses->data() == nullptr || !memory->charge(__func__, current_device(), bytes))
    return fail(cudaErrorMemoryAllocation);
  *pointer = addresses->data();
  memory->on_device.insert(address_of(*pointer), bytes);
  allocations->on_device[*pointer] = {current_device(), std::move(addresses)};
  return cudaSuccess;
}

cudaError_t cudaFree(void* pointer) {
  use_context();
  if (pointer == nullptr) return cudaSuccess;
  const auto block = Shared<Allocations>()->on_device.extract(pointer);
  if (!block) return fail(cudaErrorInvalidValue, __func__, "cudaMalloc did not give this address");
  const Shared<Memory> memory;
  memory->on_device.erase(address_of(pointer), block.mapped().addresses->size());
  memory->refund(block.mapped().device, block.mapped().addresses->size());
  note_blocking(__func__);
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void** pointer, size_t bytes, unsigned) {
  use_context();
  *pointer = nullptr;
  if (bytes == 0) return cudaSuccess;
  if (posix_memalign(pointer, kPageBytes, bytes) != 0) return fail(cudaErrorMemoryAllocation);
  Shared<Allocations>()->pinned[*pointer] = bytes;
  Shared<Memory>()->pinned.insert(address_of(*pointer), bytes);
  return cudaSuccess;
}

cudaError_t cudaMallocHost(void** pointer, size_t bytes) {
  return cudaHostAlloc(pointer, bytes, cudaHostAllocDefault);
}

cudaError_t cudaFreeHost(void* pointer) {
  if (pointer == nullptr) return cudaSuccess;
  const auto block = Shared<Allocations>()->pinned.extract(pointer);
  if (!block) return fail(cudaErrorInvalidValue, __func__, "this is no pinned block");
  Shared<Memory>()->pinned.erase(address_of(pointer), block.mapped());
  std::free(pointer);
  note_blocking(__func__);
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  use_context();
  *total = card().memory_bytes;
  *free = *total - Shared<Memory>()->used[current_device()];
  return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  *attributes = {};
  attributes->device = current_device();
  if (is_on_device(pointer, 1)) {
    attributes->type = cudaMemoryTypeDevice;
    attributes->devicePointer = const_cast<void*>(pointer);
  } else if (is_pinned(pointer, 1)) {
    attributes->type = cudaMemoryTypeHost;
    attributes->hostPointer = attributes->devicePointer = const_cast<void*>(pointer);
  }
  return cudaSuccess;
}

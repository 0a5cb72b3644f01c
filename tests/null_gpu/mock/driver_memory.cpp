// The CUDA driver: the virtual memory behind the caching allocator's expandable segments.
#include <cuda.h>

#include <memory>

#include "devices.h"
#include "memory.h"
#include "shared.h"
#include "trace.h"

using namespace null_gpu;

namespace {

constexpr std::size_t kGranularity = 2 << 20;

/// Physical memory. It is freed when its handle and its mappings are all gone.
class Chunk {
 public:
  Chunk(int device, std::size_t bytes) : device_(device), bytes_(bytes) {}
  Chunk(const Chunk&) = delete;
  Chunk& operator=(const Chunk&) = delete;
  ~Chunk() { Shared<Memory>()->refund(device_, bytes_); }

  [[nodiscard]] std::size_t size() const { return bytes_; }

 private:
  int device_;
  std::size_t bytes_;
};

struct VirtualMemory {
  std::map<CUdeviceptr, std::unique_ptr<Reservation>> reservations;
  AddressSet reserved, mapped;
  std::map<CUmemGenericAllocationHandle, std::shared_ptr<Chunk>> handles;
  std::map<CUdeviceptr, std::shared_ptr<Chunk>> mappings;
  CUmemGenericAllocationHandle last_handle = 0;
};

CUresult invalid(std::string_view call, std::string_view reason) {
  return refuse(CUDA_ERROR_INVALID_VALUE, call, reason);
}

}  // namespace

CUresult cuMemGetAllocationGranularity(size_t* granularity, const CUmemAllocationProp*,
                                       CUmemAllocationGranularity_flags) {
  *granularity = kGranularity;
  return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr* address, size_t bytes, size_t alignment, CUdeviceptr,
                             unsigned long long) {
  if (bytes == 0 || bytes % kGranularity != 0) return invalid(__func__, "not whole pages");
  auto reservation = std::make_unique<Reservation>(bytes, std::max(alignment, kGranularity));
  if (reservation->data() == nullptr) return CUDA_ERROR_OUT_OF_MEMORY;
  *address = address_of(reservation->data());
  const Shared<VirtualMemory> memory;
  memory->reserved.insert(*address, bytes);
  memory->reservations[*address] = std::move(reservation);
  return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t bytes) {
  const Shared<VirtualMemory> memory;
  const auto found = memory->reservations.find(address);
  if (found == memory->reservations.end() || found->second->size() != bytes)
    return invalid(__func__, "this is no reservation");
  if (memory->mapped.overlaps(address, bytes)) return invalid(__func__, "it is still mapped");
  memory->reserved.erase(address, bytes);
  memory->reservations.erase(found);
  return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t bytes,
                     const CUmemAllocationProp* properties, unsigned long long) {
  const int device = properties->location.id;
  if (!is_device(device)) return invalid(__func__, "there is no such device");
  if (bytes == 0 || bytes % kGranularity != 0) return invalid(__func__, "not whole pages");
  if (!Shared<Memory>()->charge(__func__, device, bytes)) return CUDA_ERROR_OUT_OF_MEMORY;
  const Shared<VirtualMemory> memory;
  *handle = ++memory->last_handle;
  memory->handles[*handle] = std::make_shared<Chunk>(device, bytes);
  return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  if (Shared<VirtualMemory>()->handles.erase(handle) == 0) return invalid(__func__, "no handle");
  return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr address, size_t bytes, size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long) {
  const Shared<VirtualMemory> memory;
  const auto found = memory->handles.find(handle);
  if (found == memory->handles.end()) return invalid(__func__, "no handle");
  if (offset != 0 || bytes != found->second->size() || address % kGranularity != 0)
    return invalid(__func__, "a handle is mapped whole, at the start of a page");
  if (!memory->reserved.contains(address, bytes) || memory->mapped.overlaps(address, bytes))
    return invalid(__func__, "the addresses are not reserved, or mapped already");
  memory->mapped.insert(address, bytes);
  memory->mappings[address] = found->second;
  return CUDA_SUCCESS;
}

// Only from here on may copies and matmuls use the addresses.
CUresult cuMemSetAccess(CUdeviceptr address, size_t bytes, const CUmemAccessDesc*, size_t) {
  const Shared<VirtualMemory> memory;
  if (!memory->mapped.contains(address, bytes)) return invalid(__func__, "not mapped");
  const Shared<Memory> usable;
  for (auto it = memory->mappings.lower_bound(address);
       it != memory->mappings.end() && it->first < address + bytes; ++it) {
    if (!usable->on_device.contains(it->first, 1))
      usable->on_device.insert(it->first, it->second->size());
  }
  return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr address, size_t bytes) {
  const Shared<VirtualMemory> memory;
  const CUdeviceptr end = address + bytes;
  if (!memory->mapped.contains(address, bytes) || !memory->mappings.contains(address) ||
      (memory->mapped.contains(end, 1) && !memory->mappings.contains(end)))
    return invalid(__func__, "not whole mappings");
  memory->mapped.erase(address, bytes);
  while (address < end) {
    const auto mapping = memory->mappings.extract(address);
    const Shared<Memory> usable;
    if (usable->on_device.contains(address, 1))
      usable->on_device.erase(address, mapping.mapped()->size());
    address += mapping.mapped()->size();
  }
  note_blocking(__func__);
  return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  // Triton's launchers ask this of every argument. Others ask to learn that it is host memory.
  const Shared<Memory> memory;
  if (!memory->on_device.contains(address, 1) && !memory->pinned.contains(address, 1))
    return CUDA_ERROR_INVALID_VALUE;
  if (attribute != CU_POINTER_ATTRIBUTE_DEVICE_POINTER)
    return invalid(__func__, std::to_string(attribute) + " is not mocked");
  *static_cast<CUdeviceptr*>(value) = address;
  return CUDA_SUCCESS;
}

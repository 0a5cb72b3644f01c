#include "memory.h"

#include <sys/mman.h>

#include <memory>

#include "shared.h"
#include "trace.h"

namespace null_gpu {

// The slack also keeps two reservations from ever being neighbours.
Reservation::Reservation(std::size_t bytes, std::size_t alignment)
    : size_(bytes),
      mapped_size_(bytes + (2 * alignment)),
      mapping_(mmap(nullptr, mapped_size_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
                    -1, 0)) {
  if (mapping_ == MAP_FAILED) return;
  data_ = mapping_;
  std::size_t room = mapped_size_;
  std::align(alignment, bytes, data_, room);
}

Reservation::~Reservation() {
  if (data_ != nullptr) munmap(mapping_, mapped_size_);
}

bool Memory::charge(std::string_view call, int device, std::size_t bytes) {
  if (bytes > card().memory_bytes - used[device]) return false;
  used[device] += bytes;
  record("reserved", call, static_cast<std::int64_t>(used[device]));
  return true;
}

void Memory::refund(int device, std::size_t bytes) {
  used[device] -= bytes;
  record("reserved", "freed", static_cast<std::int64_t>(used[device]));
}

bool is_on_device(const void* first, std::size_t bytes) {
  return bytes == 0 || Shared<Memory>()->on_device.contains(address_of(first), bytes);
}

bool is_pinned(const void* first, std::size_t bytes) {
  return Shared<Memory>()->pinned.contains(address_of(first), bytes);
}

}  // namespace null_gpu

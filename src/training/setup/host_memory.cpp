#include "host_memory.h"

#include <c10/core/CPUAllocator.h>
#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>

namespace lockstep {
namespace {

/// Asks for huge pages wherever the heap has grown. Matmuls stride across many small pages,
/// and each costs a fault when it is new, and a pin when another rank reads it.
class HugePageAllocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(std::size_t bytes) override {
    c10::DataPtr memory = plain_->allocate(bytes);
    char* const end = heap_end();
    if (char* const begin = advised_end_.exchange(end); begin < end)
      ::madvise(begin, end - begin, MADV_HUGEPAGE);  // A failure is harmless.
    return memory;
  }
  [[nodiscard]] c10::DeleterFnPtr raw_deleter() const override { return plain_->raw_deleter(); }
  void copy_data(void* to, const void* from, std::size_t bytes) const override {
    plain_->copy_data(to, from, bytes);
  }

 private:
  static char* heap_end() {
    auto* const end = static_cast<char*>(::sbrk(0));
    return end - (reinterpret_cast<std::uintptr_t>(end) % ::getpagesize());
  }

  c10::Allocator* plain_ = c10::GetCPUAllocator();
  std::atomic<char*> advised_end_ = heap_end();
};

}  // namespace

void tune_host_memory() {
  // By default glibc hands each large block back to the kernel, and the next step then faults every
  // page of it in again.
  ::mallopt(M_MMAP_MAX, 0);
  ::mallopt(M_TRIM_THRESHOLD, -1);
  // A page can be huge only if the heap covers all of it when it is first touched.
  ::mallopt(M_TOP_PAD, 32 << 20);
  static HugePageAllocator allocator;
  c10::SetCPUAllocator(&allocator, /*priority=*/1);
}

}  // namespace lockstep

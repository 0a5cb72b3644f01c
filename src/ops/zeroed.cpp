#include "lockstep/ops/zeroed.h"

#include <ATen/ops/from_blob.h>
#include <ATen/ops/zeros.h>
#include <sys/mman.h>

#include <new>

namespace lockstep {

at::Tensor zeroed_buffer(at::IntArrayRef shape, at::ScalarType dtype, at::Device device) {
  const std::size_t bytes = c10::multiply_integers(shape) * c10::elementSize(dtype);
  if (!device.is_cpu() || bytes == 0) return at::zeros(shape, at::device(device).dtype(dtype));
  void* pages = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
  ::madvise(pages, bytes, MADV_HUGEPAGE);
  return at::from_blob(
      pages, shape, [bytes](void* start) { ::munmap(start, bytes); }, at::dtype(dtype));
}

}  // namespace lockstep

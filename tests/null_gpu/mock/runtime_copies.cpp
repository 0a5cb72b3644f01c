// The CUDA runtime: copies. The device holds no values, so what is read from it is made up.
#include <cstring>

#include "devices.h"
#include "hooks.h"
#include "memory.h"
#include "runtime.h"
#include "trace.h"

using namespace null_gpu;

namespace {

/// Lockstep ends a step by reading this into pinned memory.
struct StepStatus {
  float loss, gradient_norm, loss_scale, skipped;
};
/// DPO's rewards, accuracy and log-probabilities follow it.
constexpr std::size_t kDpoStatusBytes = sizeof(StepStatus) + (6 * sizeof(float));

/// Repeated, it is a small positive number in every floating-point type.
constexpr int kFiller = 0x3c;

void make_up(void* destination, std::size_t bytes, bool pinned) {
  // A single byte is a bool, usually a check's result, which should read as true.
  std::memset(destination, bytes == 1 ? 1 : kFiller, bytes);
  if (!pinned || (bytes != sizeof(StepStatus) && bytes != kDpoStatusBytes)) return;
  static_cast<StepStatus*>(destination)->skipped = 0;
  null_gpu_end_step();
}

cudaError_t start(std::string_view call, void* destination, const void* source, std::size_t bytes,
                  cudaMemcpyKind kind) {
  use_context();
  if (bytes == 0) return cudaSuccess;
  const bool to_device = is_on_device(destination, 1);
  const bool from_device = is_on_device(source, 1);
  const auto found = static_cast<cudaMemcpyKind>((from_device ? 2 : 0) + (to_device ? 1 : 0));
  if (kind != cudaMemcpyDefault && kind != found)
    return fail(cudaErrorInvalidValue, call, "the addresses do not fit the direction");
  if ((to_device && !is_on_device(destination, bytes)) ||
      (from_device && !is_on_device(source, bytes)))
    return fail(cudaErrorInvalidValue, call, "out of bounds");

  constexpr std::array kNames = {"host to host", "host to device", "device to host",
                                 "device to device"};
  note_launch("copy", kNames[found], static_cast<std::int64_t>(bytes));
  const bool pageable =
      (!to_device && !is_pinned(destination, bytes)) || (!from_device && !is_pinned(source, bytes));
  if (pageable) note_blocking("a copy with pageable memory");
  if (found == cudaMemcpyHostToHost) std::memmove(destination, source, bytes);
  if (found == cudaMemcpyDeviceToHost) make_up(destination, bytes, !pageable);
  return cudaSuccess;
}

}  // namespace

cudaError_t cudaMemcpyAsync(void* destination, const void* source, size_t bytes,
                            cudaMemcpyKind kind, cudaStream_t) {
  return start(__func__, destination, source, bytes, kind);
}

cudaError_t cudaMemcpy(void* destination, const void* source, size_t bytes, cudaMemcpyKind kind) {
  note_blocking(__func__);
  return start(__func__, destination, source, bytes, kind);
}

cudaError_t cudaMemsetAsync(void* destination, int, size_t bytes, cudaStream_t) {
  use_context();
  if (!is_on_device(destination, bytes))
    return fail(cudaErrorInvalidValue, __func__, "out of bounds");
  note_launch("copy", "memset", static_cast<std::int64_t>(bytes));
  return cudaSuccess;
}

cudaError_t cudaMemset(void* destination, int value, size_t bytes) {
  return cudaMemsetAsync(destination, value, bytes, nullptr);
}

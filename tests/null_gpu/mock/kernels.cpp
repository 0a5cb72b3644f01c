#include "kernels.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <unordered_map>

#include "card.h"
#include "devices.h"
#include "runtime.h"
#include "shared.h"
#include "trace.h"

namespace null_gpu {
namespace {

struct Kernel {
  /// Demangled late, as few of LibTorch's many kernels ever run.
  const std::string& name() {
    constexpr std::size_t kLongest = 160;
    if (!plain_name.empty()) return plain_name;
    const std::unique_ptr<char, void (*)(void*)> text(
        abi::__cxa_demangle(mangled_name, nullptr, nullptr, nullptr), std::free);
    return plain_name = std::string_view(text ? text.get() : mangled_name).substr(0, kLongest);
  }

  const char* mangled_name = nullptr;
  std::string plain_name;
  std::size_t shared_limit = kDefaultSharedBytes;
};

struct Registry {
  Kernel* find(const void* handle) {
    const auto found = kernels.find(handle);
    return found == kernels.end() ? nullptr : &found->second;
  }

  std::unordered_map<const void*, Kernel> kernels;
};

bool fits(dim3 size, const std::array<int, 3>& limits) {
  return std::ranges::equal(std::array<std::int64_t, 3>{size.x, size.y, size.z}, limits,
                            [](std::int64_t n, int limit) { return n >= 1 && n <= limit; });
}

cudaError_t unknown_kernel() {
  return fail(cudaErrorInvalidDeviceFunction, "a kernel", "it was never registered");
}

}  // namespace

void register_kernel(const void* handle, const char* name) {
  Shared<Registry>()->kernels[handle] = {.mangled_name = name};
}

cudaError_t allow_shared_bytes(const void* handle, int bytes) {
  use_context();
  const Shared<Registry> registry;
  Kernel* kernel = registry->find(handle);
  if (kernel == nullptr) return unknown_kernel();
  if (bytes < 0 || bytes > card().most_shared_bytes)
    return fail(cudaErrorInvalidValue, kernel->name(), "the card has less shared memory");
  kernel->shared_limit = bytes;
  return cudaSuccess;
}

cudaError_t launch(const void* handle, dim3 grid, dim3 block, std::size_t shared_bytes,
                   cudaStream_t stream) {
  use_context();
  const Shared<Registry> registry;
  Kernel* kernel = registry->find(handle);
  if (kernel == nullptr) return unknown_kernel();
  if (!fits(grid, kLargestGrid))
    return fail(cudaErrorInvalidConfiguration, kernel->name(), "the grid is empty or too large");
  if (!fits(block, kLargestBlock) || block.x * block.y * block.z > kMostThreadsPerBlock)
    return fail(cudaErrorInvalidConfiguration, kernel->name(), "the block is empty or too large");
  if (shared_bytes > kernel->shared_limit)
    return fail(cudaErrorInvalidValue, kernel->name(), "more shared memory than it opted in to");
  if (device_of(stream) != current_device())
    return fail(cudaErrorInvalidResourceHandle, kernel->name(), "the stream is another device's");
  note_launch("kernel", kernel->name());
  return cudaSuccess;
}

int blocks_per_multiprocessor(int threads, std::size_t shared_bytes) {
  const int by_shared =
      card().shared_bytes_per_multiprocessor / std::max(1, static_cast<int>(shared_bytes));
  return std::min({card().blocks_per_multiprocessor,
                   card().threads_per_multiprocessor / std::max(1, threads), by_shared});
}

}  // namespace null_gpu

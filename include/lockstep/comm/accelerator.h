#pragma once

#include <c10/core/Device.h>

#include <cstdint>
#include <memory>

#include "lockstep/comm/device_choice.h"
#include "lockstep/comm/nccl_api.h"

namespace lockstep {

/// The GPU operations that LibTorch's device-neutral interface does not cover.
class Accelerator {
 public:
  virtual ~Accelerator() = default;

  /// For messages, as in "CUDA 13.0".
  [[nodiscard]] virtual std::string description() const = 0;
  [[nodiscard]] virtual Inventory inventory() const = 0;
  /// Makes `gpu` this thread's current device, without creating a context on any other GPU.
  virtual at::Device open(const Gpu& gpu) = 0;
  [[nodiscard]] virtual std::int64_t peak_allocated_bytes() const = 0;
  /// Null in a build without NCCL.
  virtual std::unique_ptr<NcclApi> make_nccl() = 0;
};

/// The CUDA implementation. In a CPU build, a stub that lists GPUs only to report them as unusable.
std::unique_ptr<Accelerator> make_accelerator();

}  // namespace lockstep

#pragma once

#include <c10/core/Device.h>

#include <cstdint>
#include <memory>

#include "lockstep/comm/device_choice.h"
#include "lockstep/comm/nccl_api.h"

namespace lockstep {

/// The few things about GPUs that LibTorch's device-neutral interface does not cover.
class Accelerator {
 public:
  virtual ~Accelerator() = default;

  /// For messages, as in "CUDA 13.0".
  [[nodiscard]] virtual std::string description() const = 0;
  [[nodiscard]] virtual Inventory inventory() const = 0;
  /// Makes the GPU this thread's current one, and touches no other.
  virtual at::Device open(const Gpu& gpu) = 0;
  [[nodiscard]] virtual std::int64_t peak_allocated_bytes() const = 0;
  /// Null in a build without NCCL.
  virtual std::unique_ptr<NcclApi> make_nccl() = 0;
};

/// CUDA, or in a CPU build one that finds GPUs only to say that it cannot use them.
std::unique_ptr<Accelerator> make_accelerator();

}  // namespace lockstep

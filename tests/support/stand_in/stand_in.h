#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <memory>

#include "lockstep/comm/accelerator.h"

// The mock accelerator: host memory, registered as LibTorch's PrivateUse1 device.

namespace lockstep::stand_in {

inline constexpr c10::DeviceType kType = c10::DeviceType::PrivateUse1;

/// Call it once, before any tensor is made.
std::unique_ptr<Accelerator> make_accelerator();

/// Registers the allocator, the streams and the hooks.
void install_device();
std::int64_t peak_allocated_bytes();
bool is_pinned(const void* address);

/// The same memory as a CPU tensor.
at::Tensor on_host(const at::Tensor& tensor);

/// If the op is one of CUDA's fused attention ops, emulates its documented behaviour.
bool run_fused_attention(const c10::OperatorHandle& op, torch::jit::Stack& stack);

std::unique_ptr<NcclApi> make_mock_nccl();

}  // namespace lockstep::stand_in

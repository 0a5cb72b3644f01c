#pragma once

namespace null_gpu {

/// The GPUs that CUDA_VISIBLE_DEVICES leaves visible. A device is an index among them.
int device_count();
bool is_device(int device);
/// The GPU's index in NVML.
int index_of(int device);

/// The calling thread's current device, initially 0.
int& current_device();

/// Makes the device's primary context if there is none, as nearly every CUDA call does.
void use_context(int device = current_device());
bool has_context(int device);

}  // namespace null_gpu

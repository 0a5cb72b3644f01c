#pragma once

namespace null_gpu {

/// Those that CUDA_VISIBLE_DEVICES leaves. A device is a position among them.
int device_count();
bool is_device(int device);
/// The card's number in NVML.
int index_of(int device);

/// The calling thread's, at first 0.
int& current_device();

/// Makes the device's primary context if there is none, as nearly every CUDA call does.
void use_context(int device = current_device());
bool has_context(int device);

}  // namespace null_gpu

#pragma once

#include <cstdint>

// What the null GPU offers beyond NVIDIA's interfaces.
extern "C" {

/// Ends a step in the trace. Lockstep's steps end by themselves, when their status is read.
void null_gpu_end_step();
/// `callback` runs as each step ends, in time to add to its trace.
void null_gpu_on_step(void (*callback)());
/// The kernels, cuBLAS calls and copies that the calling thread has launched.
std::int64_t null_gpu_thread_launches();
/// Adds to the step's line of that kind and name.
void null_gpu_tally(const char* kind, const char* name, std::int64_t count, std::int64_t amount);
}

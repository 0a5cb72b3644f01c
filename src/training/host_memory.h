#pragma once

namespace lockstep {

/// Sets up the process's heap for tensors: freed memory stays, and it lies on huge pages.
void tune_host_memory();

}  // namespace lockstep

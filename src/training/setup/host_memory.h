#pragma once

namespace lockstep {

/// Sets up the process's heap for tensors: it keeps freed memory, and uses huge pages.
void tune_host_memory();

}  // namespace lockstep

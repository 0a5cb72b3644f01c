#pragma once

#include <string>
#include <vector>

#include "lockstep/base/environment.h"

namespace lockstep {

/// Whether the user told mpirun how to bind the ranks. Open MPI 5 passes no trace of its options
/// to them, so this takes mpirun's command line too.
bool asks_for_binding(const std::vector<std::string>& mpirun_arguments,
                      const Environment& environment);

}  // namespace lockstep

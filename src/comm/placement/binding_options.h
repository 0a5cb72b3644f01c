#pragma once

#include <string>
#include <vector>

#include "lockstep/base/environment.h"

namespace lockstep {

/// Whether the user told mpirun how to bind the ranks. Open MPI 5 does not export its options to
/// the ranks, so this also reads mpirun's command line.
bool asks_for_binding(const std::vector<std::string>& mpirun_arguments,
                      const Environment& environment);

}  // namespace lockstep

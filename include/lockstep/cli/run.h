#pragma once

#include <span>
#include <string>

#include "lockstep/comm/accelerator.h"

namespace lockstep {

/// The whole program: runs the command line (with no program name) and returns the exit code.
int run(std::span<const std::string> arguments, Accelerator& accelerator);

}  // namespace lockstep

#pragma once

#include <span>

#include "lockstep/report/detail/comparison.h"

namespace lockstep {

/// Reads these output folders, whose runs need not be finished. Throws InputError.
Comparison compare_runs(std::span<const std::string> folders);

}  // namespace lockstep

#pragma once

#include "lockstep/models/architecture.h"
#include "lockstep/ops/ops.h"

namespace lockstep {

/// The model's part of what decides the fast ops and their start-up checks.
OpsTarget ops_target(const Architecture& model);

}  // namespace lockstep

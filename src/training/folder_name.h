#pragma once

#include "lockstep/base/files.h"
#include "lockstep/job/job.h"
#include "lockstep/training/identity.h"

namespace lockstep {

/// Fills in {model} and {time}. With {time}, the newest folder where the same job is unfinished and
/// not running is taken before a new one.
fs::path resolve_output_dir(const Job& job, const Identity& identity);

/// For a name with {time}, makes the new folder, so that jobs which start in one second get one
/// each.
fs::path claim_output_dir(const Job& job);

}  // namespace lockstep

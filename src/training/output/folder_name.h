#pragma once

#include "lockstep/base/files.h"
#include "lockstep/job/job.h"
#include "lockstep/training/identity.h"

namespace lockstep {

/// Fills in {model} and {time}. With {time}, the newest folder where the same job is unfinished and
/// not running is taken before a new one.
fs::path resolve_output_dir(const Job& job, const Identity& identity);

/// Whether that job is unfinished there or asks to extend the run, and is not running.
bool can_resume_in(const fs::path& folder, const Identity& identity, const OutputSettings& output);

/// False for a name with {time}.
bool folder_is_fixed(const OutputSettings& output);

/// The folders in which `resolve_output_dir` may find the job's run, newest first.
std::vector<fs::path> possible_output_dirs(const Job& job);

/// For a name with {time}, makes the new folder, so that jobs which start in one second get one
/// each.
fs::path claim_output_dir(const Job& job);

/// The path, or the closest of its parents that exists.
fs::path nearest_existing(const fs::path& path);

/// Makes a new folder next to that one.
fs::path claim_folder_beside(const fs::path& folder);

}  // namespace lockstep

#pragma once

#include "lockstep/base/files.h"

// Tells what a run wrote into output_dir from what somebody else put there.

namespace lockstep {

/// Whether a run would replace, or be confused with, something in the folder.
bool holds_outputs(const fs::path& folder);

/// Trainer names its checkpoints as we do.
bool is_foreign_checkpoint(const fs::path& checkpoint);

/// Makes way for a new run, but for our own checkpoints. What a run wrote is deleted. Anything else
/// that is in the way moves into a new folder there.
void clear_outputs(const fs::path& folder);

}  // namespace lockstep

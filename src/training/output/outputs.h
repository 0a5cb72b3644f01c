#pragma once

#include <set>

#include "lockstep/base/files.h"

// Tells what a run wrote into output_dir from what somebody else put there.

namespace lockstep {

/// Whether a run would replace, or be confused with, something in the folder.
bool holds_outputs(const fs::path& folder);

/// Hugging Face Trainer's checkpoints have the same folder names as ours.
bool is_foreign_checkpoint(const fs::path& checkpoint);

/// Clears the folder for a new run, except for Lockstep's checkpoints. Files that a run wrote are
/// deleted, and other conflicting files move into `replaced/`. With `keep`, all of them move there,
/// checkpoints too.
void clear_outputs(const fs::path& folder, bool keep);

/// Moves these entries of the folder into `replaced/`, with a warning that calls them `what`.
void move_to_replaced(const fs::path& folder, const std::set<std::string>& names,
                      std::string_view what);

/// Says which file of the model at the top of the folder is cut off or missing; empty if none is.
std::string find_model_damage(const fs::path& folder);

}  // namespace lockstep

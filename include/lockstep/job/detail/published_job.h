#pragma once

#include <string>

#include "lockstep/job/job.h"

namespace lockstep {

/// Whether the value of a key such as model_name_or_path can only be a name on the Hub.
bool names_hub_repo(const std::string& name_or_path);

/// The last part of a path. A name on the Hub stays whole.
std::string without_folders(const std::string& name_or_path);

/// YAML of the keys that decided the model: the main ones, and all that are not at their default.
/// Paths are without their folders.
std::string to_published_yaml(const Job& job);

}  // namespace lockstep

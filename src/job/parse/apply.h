#pragma once

#include <string>
#include <vector>

#include "lockstep/base/environment.h"
#include "lockstep/job/detail/task_rules.h"
#include "setting.h"

namespace lockstep {

/// Replaces a leading `~` with the home folder.
std::string expand_home(const std::string& path, const Environment& environment);

/// Checks each setting and stores it in the invocation's job. A flag replaces the file's value.
void apply_settings(std::vector<Setting> settings, const Environment& environment, TaskList tasks,
                    CommandLine& invocation);

}  // namespace lockstep

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "encoding.h"
#include "file_format.h"
#include "lockstep/job/job.h"

namespace lockstep::data {

/// The files that `key` names, in the list's order; those of a glob or a folder are sorted. Of a
/// folder with splits, the key's own is taken. `warnings` receives what a folder leaves out.
std::vector<fs::path> expand_paths(std::string_view key, const std::vector<std::string>& patterns,
                                   DataRules rules, Notes* warnings = nullptr);

}  // namespace lockstep::data

#pragma once

#include <string>
#include <vector>

#include "lockstep/base/files.h"
#include "lockstep/job/job.h"

namespace lockstep::data {

/// The files that match, each once, sorted by bytes. As in Python's `glob`, `**` stands for any
/// number of folders and no wildcard matches a hidden name. Braces list alternatives. Throws
/// InputError where a match could be missed.
std::vector<fs::path> glob_files(const std::string& pattern, DataRules rules);

/// The pattern that matches only this path.
std::string glob_escaped(std::string_view path);

}  // namespace lockstep::data

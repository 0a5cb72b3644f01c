#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lockstep/base/files.h"
#include "lockstep/job/job.h"

namespace lockstep::data {

enum class FileFormat { kText, kCsv, kTsv, kJson, kJsonLines };

/// By the extension, less `.gz`. An unknown extension means text.
FileFormat format_of(const fs::path& path);

inline bool is_json(FileFormat format) {
  return format == FileFormat::kJson || format == FileFormat::kJsonLines;
}

/// The files that `key` names, in the list's order; the matches of a glob are sorted.
std::vector<fs::path> expand_paths(std::string_view key, const std::vector<std::string>& patterns,
                                   DataRules rules);

}  // namespace lockstep::data

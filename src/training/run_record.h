#pragma once

#include <optional>
#include <string>

#include "lockstep/base/files.h"
#include "lockstep/job/job.h"
#include "lockstep/training/progress.h"

// How a folder says which run it holds, and how a job finds its folder.

namespace lockstep {

inline constexpr int kRunFormat = 1;
inline constexpr const char* kRunFile = "run.json";
inline constexpr const char* kLockFile = ".lock";

struct RunRecord {
  Identity identity;
  /// The resume_from_checkpoint path that the run started from.
  std::string started_from;
};

/// Empty where the folder has none. Throws InputError for one that cannot be read.
std::optional<RunRecord> read_run_record(const fs::path& folder);
void write_run_record(const fs::path& folder, const RunRecord& record);

bool is_finished(const fs::path& folder);

/// Fills in {model} and {time}. With {time}, the newest folder where the same job is unfinished and
/// not running is taken before a new one.
fs::path resolve_output_dir(const Job& job, const Identity& identity);

}  // namespace lockstep

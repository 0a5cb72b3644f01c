#pragma once

#include <optional>
#include <set>
#include <string>

#include "lockstep/base/files.h"
#include "lockstep/base/heartbeat.h"
#include "lockstep/job/job.h"
#include "lockstep/training/identity.h"

// How a folder says which run it holds.

namespace lockstep {

inline constexpr int kRunFormat = 1;
inline constexpr const char* kRunFile = "run.json";
inline constexpr const char* kLockFile = ".lock";

/// resume_from_checkpoint as text; empty for the default.
inline std::string requested_start(const OutputSettings& output) {
  return output.resume ? output.resume_from_checkpoint.string() : "false";
}

struct RunRecord {
  Identity identity;
  /// The value of resume_from_checkpoint that the run last started with.
  std::string started_from;
  /// What the run writes at the top of its folder, and so all that overwriting it may delete.
  std::set<std::string> files;

  /// Starting over, or from a named checkpoint, happens once: the same command then goes on.
  [[nodiscard]] bool goes_on_with(const OutputSettings& output) const {
    return requested_start(output).empty() || requested_start(output) == started_from;
  }
};

/// Empty where the folder has none. Throws InputError for one that cannot be read.
std::optional<RunRecord> read_run_record(const fs::path& folder);
/// The same, or what the newest whole checkpoint there says.
std::optional<RunRecord> find_run_record(const fs::path& folder, const Heartbeat& heartbeat);
void write_run_record(const fs::path& folder, const RunRecord& record);

bool is_finished(const fs::path& folder);

}  // namespace lockstep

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

/// Whether resume_from_checkpoint is `true` or a path.
inline bool asks_to_resume(const OutputSettings& output) {
  return output.resume_requested || !output.resume_from_checkpoint.empty();
}

struct RunRecord {
  Identity identity;
  /// The value of resume_from_checkpoint that the run last started with.
  std::string started_from;
  /// What the run writes at the top of its folder, and so all that overwriting it may delete.
  std::set<std::string> files;
  /// Differs between any two launches.
  std::string launch;
  /// The same for all launches of a run. Empty in release 0.1.0.
  std::string id;

  /// `resume_from_checkpoint` applies only to the first launch with that value. Launching the same
  /// command again resumes from the newest checkpoint.
  [[nodiscard]] bool resumes_with(const OutputSettings& output) const {
    return requested_start(output).empty() || requested_start(output) == started_from;
  }
};

/// Empty where the folder has none. Throws InputError for one that cannot be read.
std::optional<RunRecord> read_run_record(const fs::path& folder);
/// The same, or what the newest intact checkpoint there says.
std::optional<RunRecord> find_run_record(const fs::path& folder, const Heartbeat& heartbeat);
void write_run_record(const fs::path& folder, const RunRecord& record);

bool is_finished(const fs::path& folder);
/// The last step of a run that has finished; empty for any other.
std::optional<std::int64_t> finished_step(const fs::path& folder);

/// What a job does about the run in its folder.
enum class Start {
  kOwnCheckpoint,  // From the newest one there, if there is one.
  kAfresh,         // From step 0, or from the checkpoint that it names.
  kFinished,
  kRefused,
};

Start choose_start(const fs::path& folder, const RunRecord& record, const Identity& job,
                   const OutputSettings& output);

}  // namespace lockstep

#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "lockstep/base/files.h"
#include "lockstep/job/job.h"

namespace lockstep {

struct RunRecord;

/// A running job's hold on output_dir. The lock alone is not enough: the folder may be removed, and
/// some file systems lock nothing. So run.json also names the launch that took the folder last.
class FolderClaim {
 public:
  FolderClaim(fs::path folder, FileLock lock, Job job, const RunRecord& record);

  /// Writes run.json and job.yaml.
  void stake();
  /// The folder to write to now. One that is gone is made again, and one that another job has taken
  /// is left for a new one beside it. Any thread may call it.
  fs::path renew();
  /// Whether `renew` has had to do either since the last call.
  bool take_change();
  /// Where the run was last written to.
  [[nodiscard]] fs::path folder() const;

  /// Keeps the logs open, so that they outlive their folder.
  void hold_logs();
  /// Writes the held logs into the current folder.
  void restore_logs() const;

 private:
  bool retake();

  mutable std::mutex mutex_;
  fs::path folder_;
  std::optional<FileLock> lock_;
  Job job_;
  std::shared_ptr<RunRecord> record_;

  /// `staking_` stays set while a failed write has left the folder half made.
  bool changed_ = false, staking_ = false;
  std::map<std::string, File> logs_;
};

}  // namespace lockstep

#pragma once

#include <memory>
#include <optional>

#include "lockstep/job/job.h"
#include "lockstep/training/checkpoint.h"
#include "lockstep/training/detail/saved_form.h"

namespace lockstep {

inline constexpr const char* kJobFile = "job.yaml";
inline constexpr const char* kSummaryFile = "summary.json";
inline constexpr const char* kMetricsFile = "metrics.jsonl";
inline constexpr const char* kReportFile = "report.html";
inline constexpr const char* kLogFile = "train.log";
inline constexpr const char* kEventsFolder = "runs";

class FolderClaim;

/// A job's output_dir, on rank 0.
class RunFolder {
 public:
  /// Decides whether the job starts, resumes or is done, and writes nothing. Throws InputError.
  RunFolder(const Job& job, Identity identity, Heartbeat heartbeat)
      : RunFolder(job, std::move(identity), std::move(heartbeat), saved_form(job)) {}
  RunFolder(const Job& job, Identity identity, Heartbeat heartbeat, SavedForm form);

  [[nodiscard]] const fs::path& path() const { return path_; }
  [[nodiscard]] bool finished() const { return finished_; }
  [[nodiscard]] const std::optional<Checkpoint>& resume_from() const { return resume_from_; }
  /// Whether that checkpoint is in this folder.
  [[nodiscard]] bool resumes_own_checkpoint() const;

  /// Locks the folder and makes it ready for the run.
  void open(const Identity& identity, const std::map<std::string, std::string>& model_files);
  /// Null until it is open.
  [[nodiscard]] FolderClaim* claim() const { return claim_.get(); }
  /// A sentence that names the checkpoint to resume from, or says that there is none. Empty until
  /// it is open.
  [[nodiscard]] std::string how_to_resume() const;
  /// Stays the same when the run is resumed. Empty if the folder has no run.json.
  [[nodiscard]] std::string run_id() const;

 private:
  void lock();
  void inspect();
  void inspect_foreign_folder();
  void inspect_finished_run();
  void require_last_checkpoint() const;
  /// With `may_extend`, the job may have more epochs or steps.
  void require_same_run(const Identity& stored, const fs::path& where, std::string_view advice,
                        bool may_extend) const;
  void find_newest_checkpoint();
  void read_named_checkpoint();
  void find_best_model();
  [[nodiscard]] bool is_discarded(std::int64_t step) const;
  void warn_of_discarded() const;
  void remove_earlier_run();

  const Job* job_;
  Identity identity_;
  Heartbeat heartbeat_;
  SavedForm form_;
  fs::path path_;
  std::optional<FileLock> lock_;
  bool finished_ = false;
  /// Whether an earlier run's files there will be deleted.
  bool replaces_ = false;
  /// Whether the job takes up the folder's run again, if only from step 0.
  bool same_run_ = false;
  std::optional<Checkpoint> resume_from_;
  std::vector<fs::path> damaged_;
  /// Holds the best model so far, where the one at the top is another.
  fs::path best_folder_;
  /// What is wrong with a finished run's model, which the job then restores.
  std::string model_damage_;
  std::shared_ptr<FolderClaim> claim_;
};

}  // namespace lockstep

#include "lockstep/training/detail/tracking.h"

#include "lockstep/job/command_line.h"
#include "lockstep/training/detail/folder_claim.h"

namespace lockstep {

std::string name_of_run(const Job& job, const fs::path& folder) {
  if (!job.output.run_name.empty()) return job.output.run_name;
  return (fs::absolute(folder) / "").lexically_normal().parent_path().filename().string();
}

std::unique_ptr<MlflowTracker> start_tracking(const Rank& rank, const Job& job,
                                              const RunFolder* folder) {
  if (folder == nullptr || !job.output.report_to_mlflow || job.output.dry_run) return nullptr;
  const auto file = [folder](const char* name) {
    return [folder, name] {
      return (folder->claim() != nullptr ? folder->claim()->folder() : folder->path()) / name;
    };
  };
  TrackedRun run{folder->run_id(),   name_of_run(job, folder->path()),
                 all_keys(job),      file(kMetricsFile),
                 file(kSummaryFile), folder->finished()};
  // A finished run whose run.json was deleted.
  if (run.id.empty()) run.id = hash_file(folder->path() / kSummaryFile);
  return std::make_unique<MlflowTracker>(std::move(run), rank.environment(),
                                         rank.world().heartbeat());
}

}  // namespace lockstep

#include "lockstep/training/run_folder.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <algorithm>

#include "folder_name.h"
#include "lockstep/base/error.h"
#include "lockstep/job/command_line.h"
#include "outputs.h"
#include "run_record.h"

namespace lockstep {
namespace {

bool is_within(const fs::path& path, const fs::path& folder) {
  const fs::path relative = fs::weakly_canonical(fs::absolute(path))
                                .lexically_relative(fs::weakly_canonical(fs::absolute(folder)));
  return !relative.empty() && *relative.begin() != "..";
}

void require_writable(const fs::path& folder, std::string_view key) {
  fs::path existing = fs::absolute(folder);
  for (std::error_code ignored; !fs::exists(existing, ignored) && existing.has_relative_path();)
    existing = existing.parent_path();
  if (!fs::is_directory(existing))
    throw InputError("{}: {} is a file, not a folder", key, existing.string());
  if (::access(existing.c_str(), W_OK | X_OK) != 0)
    throw InputError("{}: cannot write to {}", key, existing.string());
}

/// Replacing or rotating the run's files would delete the model that the job starts from.
void require_model_elsewhere(const fs::path& folder, const std::string& model) {
  if (model.empty() || !fs::exists(model) || !fs::exists(folder)) return;
  const bool in_checkpoint = std::ranges::any_of(list_checkpoints(folder), [&](std::int64_t step) {
    return is_within(model, checkpoint_folder(folder, step));
  });
  if (in_checkpoint || fs::equivalent(model, folder)) {
    throw InputError(
        "output_dir {} holds the model that this job starts from; choose another output_dir",
        folder.string());
  }
}

}  // namespace

RunFolder::RunFolder(const Job& job, Identity identity, Heartbeat heartbeat)
    : job_(&job),
      identity_(std::move(identity)),
      heartbeat_(std::move(heartbeat)),
      path_(resolve_output_dir(job, identity_)) {
  if (path_.empty()) return;  // A dry run needs no folder.
  require_writable(path_, "output_dir");
  if (!job.output.logging_dir.empty()) require_writable(job.output.logging_dir, "logging_dir");
  require_model_elsewhere(path_, job.model.model_name_or_path);
  if (fs::exists(path_ / kLockFile)) lock();
  inspect();
  if (resume_from_) find_best_model();
  warn_of_discarded();
  if (!job.output.dry_run && !fs::exists(path_)) path_ = claim_output_dir(job);
}

bool RunFolder::resumes_own_checkpoint() const {
  const fs::path own = resume_from_ ? checkpoint_folder(path_, resume_from_->progress.step) : "";
  return fs::exists(own) && fs::equivalent(own, resume_from_->folder);
}

void RunFolder::lock() {
  if (!lock_) lock_ = FileLock::try_acquire(path_ / kLockFile);
  if (!lock_)
    throw InputError(
        "another job is running in output_dir {}; wait for it, or choose another output_dir",
        path_.string());
}

void RunFolder::inspect() {
  constexpr std::string_view kOverwrite =
      "Choose another output_dir, or set overwrite_output_dir to replace it";
  const OutputSettings& output = job_->output;
  const std::optional<RunRecord> record = find_run_record(path_, heartbeat_);
  const bool same_job = record && differing_keys(record->identity, identity_).empty();
  if (same_job && !is_finished(path_)) {
    if (record->goes_on_with(output)) find_newest_checkpoint();
    replaces_ = !resume_from_;
  } else if (output.overwrite_output_dir) {
    replaces_ = true;
  } else if (record) {
    require_same_run(record->identity, path_, kOverwrite);
    finished_ = true;
    return;
  } else if (holds_outputs(path_)) {
    throw InputError("output_dir {} holds a model or a job.yaml that this job did not write. {}",
                     path_.string(), kOverwrite);
  }
  if (!resume_from_ && !output.resume_from_checkpoint.empty()) read_named_checkpoint();
}

void RunFolder::require_same_run(const Identity& stored, const fs::path& where,
                                 std::string_view advice) const {
  if (const std::string keys = differing_keys(stored, identity_); !keys.empty()) {
    throw InputError("{} holds another job, which differs in {}. {}", where.string(), keys, advice);
  }
  if (const std::string keys = differing_data(stored, identity_); !keys.empty()) {
    throw InputError("the data in {}, or its tokenizer, has changed since {} was written. {}", keys,
                     where.string(), advice);
  }
}

void RunFolder::find_newest_checkpoint() {
  for (const std::int64_t step : list_checkpoints(path_)) {
    const fs::path folder = checkpoint_folder(path_, step);
    auto read = read_checkpoint(folder, heartbeat_);
    if (auto* checkpoint = std::get_if<Checkpoint>(&read)) {
      require_same_run(checkpoint->identity, folder,
                       job_->output.resume
                           ? "Restore it, or start over with `--resume_from_checkpoint false`"
                           : "Restore it, or choose another output_dir");
      resume_from_ = std::move(*checkpoint);
      return;
    }
    spdlog::warn("{} is damaged ({}), so it is passed over", folder.string(),
                 std::get<DamagedCheckpoint>(read).reason);
    damaged_.push_back(folder);
  }
}

void RunFolder::read_named_checkpoint() {
  const fs::path& folder = job_->output.resume_from_checkpoint;
  if (!fs::is_directory(folder))
    throw InputError("resume_from_checkpoint: there is no folder {}", folder.string());
  auto read = read_checkpoint(folder, heartbeat_);
  if (const auto* damaged = std::get_if<DamagedCheckpoint>(&read)) {
    throw InputError("resume_from_checkpoint: {} is not a whole checkpoint: {}", folder.string(),
                     damaged->reason);
  }
  resume_from_ = std::get<Checkpoint>(std::move(read));
  require_same_run(resume_from_->identity, folder,
                   "To train on from its weights alone, give it as model_name_or_path");
  if (is_within(folder, path_)) replaces_ = false;
}

void RunFolder::find_best_model() {
  std::optional<Evaluated>& best = resume_from_->progress.best;
  if (!best || !job_->evaluation.load_best_model_at_end) return;
  const auto holds_best = [&](const fs::path& folder) {
    const fs::path file = folder / trained_file(job_->lora.lora_rank > 0);
    return fs::exists(folder / kWeightsFile) && fs::exists(file) &&
           hash_file(file, heartbeat_) == best->checksum;
  };
  if (!replaces_ && holds_best(path_)) return;
  const fs::path beside = resume_from_->folder / "..";
  for (const fs::path& folder :
       {resume_from_->folder, checkpoint_folder(beside, best->step), beside}) {
    if (!holds_best(folder)) continue;
    best_folder_ = folder;
    return;
  }
  spdlog::warn(
      "the best model so far, of step {}, is gone; the best of the evaluations to come will be "
      "kept",
      best->step);
  best.reset();
}

void RunFolder::warn_of_discarded() const {
  std::vector<std::int64_t> steps = list_checkpoints(path_);
  std::erase_if(steps, [&](std::int64_t step) { return !is_discarded(step); });
  if (steps.empty()) return;
  spdlog::warn("{} this job discards the checkpoints in {} of steps {}",
               job_->output.dry_run ? "if run," : "as asked,", path_.string(),
               fmt::join(steps, ", "));
}

// Checkpoints beyond the one named are of the attempt that the user went back on.
bool RunFolder::is_discarded(std::int64_t step) const {
  const fs::path folder = checkpoint_folder(path_, step);
  if (std::ranges::find(damaged_, folder) != damaged_.end() || is_foreign_checkpoint(folder))
    return false;
  return replaces_ || (resume_from_ && step > resume_from_->progress.step);
}

void RunFolder::open(const Identity& identity,
                     const std::map<std::string, std::string>& model_files) {
  fs::create_directories(path_);
  lock();
  remove_leftovers(path_);
  // Set aside, not deleted: its weights may be whole, and it must not count in the rotation.
  for (const fs::path& folder : damaged_) {
    const fs::path aside = path_ / ("damaged-" + folder.filename().string());
    fs::remove_all(aside);
    rename_durably(folder, aside);
  }
  if (replaces_) clear_outputs(path_);
  fs::remove(path_ / kSummaryFile);
  for (const std::int64_t step : list_checkpoints(path_)) {
    if (is_discarded(step)) discard_checkpoint(checkpoint_folder(path_, step));
  }
  with_retries("the job", heartbeat_, [&] {
    RunRecord record{identity,
                     requested_start(job_->output),
                     {kSummaryFile, kWeightsFile, kMetricsFile, kReportFile, kJobFile}};
    for (const auto& file : model_files) record.files.insert(file.first);
    if (job_->lora.lora_rank > 0) record.files.insert(kAdapterFile);
    write_run_record(path_, record);
    Job filled = *job_;
    filled.output.output_dir = path_.string();
    write_atomically(path_ / kJobFile, to_yaml(filled));
    if (best_folder_.empty()) return;
    publish_model(
        path_,
        {model_files, file_payload(best_folder_ / kWeightsFile),
         job_->lora.lora_rank > 0 ? file_payload(best_folder_ / kAdapterFile) : Payload()},
        heartbeat_);
  });
}

}  // namespace lockstep

#include "lockstep/training/run_folder.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <algorithm>
#include <random>

#include "folder_name.h"
#include "lockstep/base/error.h"
#include "lockstep/models/detail/adapter.h"
#include "lockstep/training/detail/folder_claim.h"
#include "lockstep/training/detail/model_card.h"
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
  const fs::path existing = nearest_existing(folder);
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
  if (in_checkpoint || fs::equivalent(model, folder) || is_within(model, folder / kAdapterFolder)) {
    throw InputError(
        "output_dir {} holds the model that this job starts from; choose another output_dir",
        folder.string());
  }
}

/// Empty unless the model is a local adapter that leaves the weights to its base.
std::string base_of_adapter(const fs::path& model) {
  if (model.empty() || holds_weights(model)) return "";
  const std::optional<ModelConfig> config =
      StoredAdapter::read_config(fs::exists(model / kAdapterFile) ? model / kAdapterFolder : model);
  return config && config->has("base_model_name_or_path") ? config->text("base_model_name_or_path")
                                                          : "";
}

constexpr std::string_view kFromWeights =
    "To train on from the weights alone, give their folder as model_name_or_path, with another "
    "output_dir";

std::string_view advice_for_another_job(const OutputSettings& output) {
  if (asks_to_resume(output)) {
    return "A run that resumes may differ only in having more epochs or steps. Restore the rest, "
           "or give its model as model_name_or_path with another output_dir";
  }
  return "To go on with that run, restore what differs. Otherwise choose another output_dir, or "
         "set overwrite_output_dir to delete it";
}

}  // namespace

RunFolder::RunFolder(const Job& job, Identity identity, Heartbeat heartbeat, SavedForm form)
    : job_(&job),
      identity_(std::move(identity)),
      heartbeat_(std::move(heartbeat)),
      form_(form),
      path_(resolve_output_dir(job, identity_)) {
  if (path_.empty()) return;  // A dry run needs no folder.
  require_writable(path_, "output_dir");
  if (!job.output.logging_dir.empty()) require_writable(job.output.logging_dir, "logging_dir");
  require_model_elsewhere(path_, job.model.model_name_or_path);
  if (job.data.rules != DataRules::kVersion1)
    require_model_elsewhere(path_, base_of_adapter(job.model.model_name_or_path));
  if (fs::exists(path_ / kLockFile)) lock();
  inspect();
  if (asks_to_resume(job.output)) require_last_checkpoint();
  if (resume_from_) find_best_model();
  warn_of_discarded();
  if (!job.output.dry_run && !fs::exists(path_)) path_ = claim_output_dir(job);
}

bool RunFolder::resumes_own_checkpoint() const {
  const fs::path own = resume_from_ ? checkpoint_folder(path_, resume_from_->progress.step) : "";
  return fs::exists(own) && fs::equivalent(own, resume_from_->folder);
}

void RunFolder::lock() {
  claim_.reset();  // Opened again: its lock would look like another job's.
  if (!lock_) lock_ = FileLock::try_acquire(path_ / kLockFile);
  if (!lock_)
    throw InputError(
        "another job is running in output_dir {}; wait for it, or choose another output_dir",
        path_.string());
}

void RunFolder::inspect() {
  const OutputSettings& output = job_->output;
  if (const std::optional<RunRecord> record = find_run_record(path_, heartbeat_)) {
    switch (choose_start(path_, *record, identity_, output)) {
      case Start::kOwnCheckpoint:
        find_newest_checkpoint();
        replaces_ = !resume_from_;
        same_run_ = differing_data(record->identity, identity_).empty();
        break;
      case Start::kAfresh:
        replaces_ = true;
        break;
      case Start::kFinished:
      case Start::kRefused:
        require_same_run(record->identity, path_, advice_for_another_job(output),
                         /*may_extend=*/false);
        inspect_finished_run();
        return;
    }
  } else {
    inspect_foreign_folder();
  }
  if (!resume_from_ && !output.resume_from_checkpoint.empty()) read_named_checkpoint();
}

void RunFolder::inspect_foreign_folder() {
  const OutputSettings& output = job_->output;
  if (output.resume_requested && !list_checkpoints(path_).empty()) {
    throw InputError(
        "resume_from_checkpoint: the checkpoints in {} are damaged or another trainer's. {}",
        path_.string(), kFromWeights);
  }
  replaces_ = output.overwrite_output_dir;
  if (!replaces_ && holds_outputs(path_)) {
    throw InputError(
        "output_dir {} holds a model or a job.yaml that this job did not write. Choose another "
        "output_dir, or set overwrite_output_dir to move them into replaced/",
        path_.string());
  }
}

void RunFolder::inspect_finished_run() {
  model_damage_ = find_model_damage(path_);
  finished_ = model_damage_.empty();
  if (finished_) return;
  find_newest_checkpoint();
  if (!resume_from_) {
    throw InputError(
        "this job has finished, but its model is damaged ({}), and no checkpoint is left to "
        "restore it from. Restore the file from a copy, or train again in another output_dir",
        model_damage_);
  }
  spdlog::warn(
      "this job has finished, but its model is damaged ({}); it is restored from its checkpoint",
      model_damage_);
}

// Going on from an earlier step would replace a model of which there is no other copy.
void RunFolder::require_last_checkpoint() const {
  const std::optional<std::int64_t> last = finished_step(path_);
  const bool moves_aside = replaces_ && resume_from_;
  if (!last || finished_ || moves_aside || !model_damage_.empty()) return;
  if (resume_from_ &&
      (resume_from_->progress.step >= *last || fs::exists(checkpoint_folder(path_, *last))))
    return;
  throw InputError(
      "resume_from_checkpoint: the run in {} has no checkpoint to go on from after step {}. {}",
      path_.string(), *last, kFromWeights);
}

void RunFolder::require_same_run(const Identity& stored, const fs::path& where,
                                 std::string_view advice, bool may_extend) const {
  const bool longer = extends(stored, identity_);
  if (const std::string keys = differing_keys(stored, identity_);
      !keys.empty() && !(longer && may_extend)) {
    throw InputError("{} holds another job, which differs in {}. {}", where.string(), keys,
                     longer
                         ? "To go on from it on the longer schedule, set `resume_from_checkpoint: "
                           "true`; to keep it as it is, choose another output_dir"
                         : advice);
  }
  if (const std::string keys = differing_data(stored, identity_); !keys.empty()) {
    throw InputError("the data in {}, or its tokenizer, has changed since {} was written. {}{}",
                     keys, where.string(),
                     job_->data.dataset.filled_keys.empty()
                         ? ""
                         : "If the data set was updated, set dataset_revision to the commit in the "
                           "run's train.log. ",
                     advice);
  }
  if (stored.data_rules != job_->data.rules) {
    throw InputError(
        "{} reads its data by other rules than the run in output_dir; choose another output_dir",
        where.string());
  }
}

void RunFolder::find_newest_checkpoint() {
  for (const std::int64_t step : list_checkpoints(path_)) {
    const fs::path folder = checkpoint_folder(path_, step);
    auto read = read_checkpoint(folder, heartbeat_);
    if (auto* checkpoint = std::get_if<Checkpoint>(&read)) {
      if (!checkpoint->resumable()) {
        throw InputError(
            "{} is the newest intact checkpoint, and save_only_model has removed its optimizer "
            "state. {}",
            folder.string(), kFromWeights);
      }
      require_same_run(checkpoint->identity, folder,
                       "Restore it to go on with that run, or choose another output_dir",
                       /*may_extend=*/true);
      resume_from_ = std::move(*checkpoint);
      return;
    }
    spdlog::warn("{} is damaged ({}), so it is skipped", folder.string(),
                 std::get<DamagedCheckpoint>(read).reason);
    damaged_.push_back(folder);
  }
}

void RunFolder::read_named_checkpoint() {
  const fs::path& folder = job_->output.resume_from_checkpoint;
  if (!fs::is_directory(folder))
    throw InputError("resume_from_checkpoint: there is no folder {}", folder.string());
  if (const std::vector<std::int64_t> steps = list_checkpoints(folder); !steps.empty()) {
    throw InputError(
        "resume_from_checkpoint: {} is a run's folder; give one of its checkpoints, such as {}",
        folder.string(), checkpoint_folder(folder, steps.front()).string());
  }
  auto read = read_checkpoint(folder, heartbeat_);
  if (const auto* damaged = std::get_if<DamagedCheckpoint>(&read)) {
    throw InputError("resume_from_checkpoint: {} is not a complete checkpoint: {}", folder.string(),
                     damaged->reason);
  }
  resume_from_ = std::get<Checkpoint>(std::move(read));
  if (!resume_from_->resumable()) {
    throw InputError(
        "resume_from_checkpoint: save_only_model has removed the optimizer state of {}. {}",
        folder.string(), kFromWeights);
  }
  require_same_run(resume_from_->identity, folder, kFromWeights, /*may_extend=*/true);
  // A copy of one of the run's checkpoints shares its history; one from `replaced/` may not.
  const std::optional<RunRecord> record = read_run_record(path_);
  const auto leads_to = [&](const Identity& run) {
    return differing_keys(resume_from_->identity, run).empty() ||
           extends(resume_from_->identity, run);
  };
  if (is_within(folder, path_) &&
      (resumes_own_checkpoint() || !record || leads_to(record->identity)))
    replaces_ = false;
}

void RunFolder::find_best_model() {
  std::optional<Evaluated>& best = resume_from_->progress.best;
  if (!best || !job_->evaluation.load_best_model_at_end) return;
  const auto holds_best = [&](const fs::path& folder) {
    if (!holds_model(folder) || !find_model_damage(folder).empty()) return false;
    if (job_->lora.lora_rank == 0) return checksum_of_weights(folder, heartbeat_) == best->checksum;
    return fs::exists(folder / kAdapterFile) &&
           hash_file(folder / kAdapterFile, heartbeat_) == best->checksum;
  };
  const auto is_in_form = [&] {
    return holds_weights(path_) ? holds_weights_in_form(path_, form_)
                                : form_.merge != MergeLora::kAlways;
  };
  if (!replaces_ && holds_best(path_) && is_in_form()) return;
  const fs::path beside = resume_from_->folder / "..";
  for (const fs::path& folder :
       {resume_from_->folder, checkpoint_folder(beside, best->step), beside}) {
    if (!holds_best(folder)) continue;
    best_folder_ = folder;
    return;
  }
  if (!model_damage_.empty()) {
    throw InputError(
        "the model cannot be restored, as the checkpoint of step {} is gone too. The last model is "
        "in {}",
        best->step, resume_from_->folder.string());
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
  if (asks_to_resume(job_->output))
    spdlog::info(
        "A job that asks to resume deletes nothing: what it discards moves into replaced/");
  spdlog::warn("{} this job discards the checkpoints in {} of steps {}",
               job_->output.dry_run ? "if run," : "as asked,", path_.string(),
               fmt::join(steps, ", "));
}

// Checkpoints after the one that the user named belong to an abandoned attempt.
bool RunFolder::is_discarded(std::int64_t step) const {
  const fs::path folder = checkpoint_folder(path_, step);
  if (std::ranges::find(damaged_, folder) != damaged_.end() || is_foreign_checkpoint(folder))
    return false;
  return replaces_ || (resume_from_ && step > resume_from_->progress.step);
}

void RunFolder::remove_earlier_run() {
  // Renamed, not deleted: its weights may be intact, but it must not count towards
  // save_total_limit.
  for (const fs::path& folder : damaged_) {
    const fs::path aside = path_ / ("damaged-" + folder.filename().string());
    fs::remove_all(aside);
    rename_durably(folder, aside);
  }
  const bool has_results = !list_checkpoints(path_).empty() || holds_model(path_);
  const bool keeps = asks_to_resume(job_->output) && has_results;
  if (replaces_) clear_outputs(path_, keeps);
  for (const std::string& card : unedited_cards(path_)) fs::remove(path_ / card);
  fs::remove(path_ / kSummaryFile);
  std::set<std::string> abandoned;
  for (const std::int64_t step : list_checkpoints(path_)) {
    if (!is_discarded(step)) continue;
    if (keeps) {
      abandoned.insert(checkpoint_folder("", step).string());
    } else {
      discard_checkpoint(checkpoint_folder(path_, step));
    }
  }
  move_to_replaced(path_, abandoned, "the later checkpoints");
}

void RunFolder::open(const Identity& identity,
                     const std::map<std::string, std::string>& model_files) {
  fs::create_directories(path_);
  lock();
  remove_leftovers(path_);
  // Going back to an earlier checkpoint discards steps, and so makes another run.
  const bool goes_on =
      resumes_own_checkpoint() && list_checkpoints(path_).front() == resume_from_->progress.step;
  const std::string id = same_run_ || goes_on ? run_id() : "";
  remove_earlier_run();
  RunRecord record{identity,
                   requested_start(job_->output),
                   {kSummaryFile, kWeightsFile, kMetricsFile, kReportFile, kJobFile}};
  record.identity.data_rules = job_->data.rules;
  std::random_device random;
  record.id = id.empty() ? fmt::format("{:08x}{:08x}{:08x}", random(), random(), random()) : id;
  for (const auto& file : model_files) record.files.insert(file.first);
  if (job_->lora.lora_rank > 0) record.files.insert(kAdapterFile);
  claim_ = std::make_shared<FolderClaim>(path_, *std::exchange(lock_, std::nullopt), *job_, record);
  with_retries("the job", heartbeat_, [&] {
    claim_->stake();
    // A best model that release 0.1.0 saved may stay to the end, and needs the corrected files.
    if (job_->data.rules == DataRules::kVersion1 && fs::exists(path_ / kWeightsFile))
      publish_small_files(path_, with_dtype(model_files, form_.dtype), heartbeat_);
    if (best_folder_.empty()) return;
    SavedModel best = stored_model(best_folder_, form_);
    best.files.small = model_files;
    best.checksum = resume_from_->progress.best->checksum;
    publish_in_form(path_, best, form_, heartbeat_);
  });
}

std::string RunFolder::run_id() const {
  const fs::path folder = claim_ ? claim_->folder() : path_;
  const std::optional<RunRecord> record = read_run_record(folder);
  if (!record) return "";
  return record->id.empty() ? hash_file(folder / kRunFile) : record->id;
}

std::string RunFolder::how_to_resume() const {
  if (!claim_) return "";
  const fs::path folder = claim_->folder();
  if (is_finished(folder))
    return fmt::format("The trained model is in {}, and the same command would not train it again",
                       folder.string());
  const std::vector<std::int64_t> steps = list_checkpoints(folder);
  const fs::path named = resume_from_ ? resume_from_->folder : "";
  const fs::path newest = steps.empty() ? named : checkpoint_folder(folder, steps.front());
  if (!fs::exists(newest))
    return "There is no checkpoint, so the job would start again from step 0";
  return fmt::format("The newest checkpoint is {}; the same command{} resumes from it",
                     newest.string(),
                     folder == path_ ? "" : " with --output_dir " + folder.string());
}

}  // namespace lockstep

#include "lockstep/training/detail/folder_claim.h"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include <random>

#include "folder_name.h"
#include "lockstep/base/error.h"
#include "lockstep/job/command_line.h"
#include "lockstep/report/metrics_log.h"
#include "lockstep/training/run_folder.h"
#include "outputs.h"
#include "run_record.h"

namespace lockstep {

FolderClaim::FolderClaim(fs::path folder, FileLock lock, Job job, const RunRecord& record)
    : folder_(std::move(folder)),
      lock_(std::move(lock)),
      job_(std::move(job)),
      record_(std::make_shared<RunRecord>(record)) {
  record_->launch = fmt::format("{}-{:08x}", ::getpid(), std::random_device()());
}

void FolderClaim::stake() {
  write_run_record(folder_, *record_);
  job_.output.output_dir = folder_.string();
  write_atomically(folder_ / kJobFile, to_yaml(job_));
}

/// For a folder without run.json. False if somebody else has begun to use it.
bool FolderClaim::retake() {
  const fs::path job_file = folder_ / kJobFile;
  if (fs::exists(job_file) ? read_file(job_file) != to_yaml(job_) : holds_outputs(folder_))
    return false;
  fs::create_directories(folder_);
  lock_.reset();
  lock_ = FileLock::try_acquire(folder_ / kLockFile);
  return lock_.has_value();
}

fs::path FolderClaim::renew() {
  const std::scoped_lock guard(mutex_);
  if (!staking_) {
    const bool claimed = fs::exists(folder_ / kRunFile);
    if (claimed && read_file(folder_ / kRunFile).find(record_->launch) != std::string::npos)
      return folder_;
    if (!claimed && retake()) {
      spdlog::warn("output_dir {} was removed or emptied, so it is made again", folder_.string());
    } else {
      const fs::path taken = std::exchange(folder_, claim_folder_beside(folder_));
      lock_ = FileLock::try_acquire(folder_ / kLockFile);
      spdlog::warn("another job has taken output_dir {}, so this one goes on in {}", taken.string(),
                   folder_.string());
    }
  }
  changed_ = staking_ = true;
  fs::create_directories(folder_);
  stake();
  staking_ = false;
  return folder_;
}

bool FolderClaim::take_change() {
  const std::scoped_lock guard(mutex_);
  return std::exchange(changed_, false);
}

fs::path FolderClaim::folder() const {
  const std::scoped_lock guard(mutex_);
  return folder_;
}

void FolderClaim::hold_logs() {
  for (const char* name : {kMetricsFile, kSamplesFile, kLogFile}) {
    const fs::path file = folder() / name;
    if (fs::is_regular_file(file)) logs_.insert_or_assign(name, File::open(file));
  }
}

void FolderClaim::restore_logs() const {
  for (const auto& [name, file] : logs_) {
    try {
      std::string content(file.size(), '\0');
      file.read_at(0, std::as_writable_bytes(std::span(content)));
      write_atomically(folder() / name, content);
    } catch (const InputError& error) {
      // On NFS, a file that another host has removed is gone even for those who hold it.
      spdlog::warn("the earlier part of {} is lost: {}", name, error.what());
    }
  }
}

}  // namespace lockstep

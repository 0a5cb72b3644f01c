#include "snapshot.h"

namespace lockstep {

Snapshot::Snapshot(const HubCache& cache, const std::string& revision)
    : cache_(cache), commit_(cache.commit_of(revision)) {}

Snapshot::Snapshot(const HubCache& cache, const std::string& revision, HubClient& hub, bool retry,
                   Heartbeat heartbeat)
    : cache_(cache),
      revision_(revision),
      commit_(is_commit(revision) ? revision : ""),
      hub_(&hub),
      retry_(retry),
      heartbeat_(std::move(heartbeat)) {}

bool Snapshot::obtain(const std::string& file) {
  if (cache_.has(commit_, file)) return true;
  if (hub_ == nullptr || cache_.is_known_absent(commit_, file)) return false;
  // The first answer pins the commit, so that a push in between cannot mix two versions.
  const RemoteFile remote = hub_->look_up(commit_.empty() ? revision_ : commit_, file, retry_);
  retry_ = true;
  if (commit_.empty()) commit_ = remote.commit;
  if (remote.etag.empty()) {
    if (!remote.commit.empty()) cache_.record_absent(commit_, file);
    return false;
  }
  if (!cache_.has(commit_, file)) store(remote);
  return true;
}

void Snapshot::store(const RemoteFile& file) {
  const FileLock lock = cache_.lock(file.etag, heartbeat_);
  if (cache_.has(commit_, file.name)) return;  // Another process was first.
  if (!fs::exists(cache_.blob(file.etag))) hub_->download(file, cache_.blob(file.etag));
  cache_.link(commit_, file.name, file.etag);
}

}  // namespace lockstep

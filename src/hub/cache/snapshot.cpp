#include "snapshot.h"

#include <algorithm>

#include "incomplete.h"

namespace lockstep {

Snapshot::Snapshot(const HubCache& cache, std::string commit)
    : cache_(cache), commit_(std::move(commit)) {}

Snapshot::Snapshot(std::span<const HubCache> caches, const std::string& revision, HubClient& hub,
                   bool retry, Heartbeat heartbeat)
    : cache_(caches.front()),
      other_caches_(caches.subspan(1)),
      revision_(revision),
      commit_(is_commit(revision) ? revision : ""),
      hub_(&hub),
      retry_(retry),
      heartbeat_(std::move(heartbeat)) {}

bool Snapshot::obtain(const std::string& file) {
  if (cache_.has(commit_, file)) return true;
  if (hub_ == nullptr || cache_.is_known_absent(commit_, file)) return false;
  // The first response pins the commit, so that a push during the download cannot mix two
  // revisions.
  const RemoteFile remote = hub_->look_up(commit_.empty() ? revision_ : commit_, file, retry_);
  retry_ = true;
  if (commit_.empty()) commit_ = remote.commit;
  if (remote.etag.empty()) {
    if (!remote.commit.empty()) cache_.record_absent(commit_, file);
    return false;
  }
  for (bool stored = cache_.has(commit_, file); !stored;) stored = store(remote);
  return true;
}

bool Snapshot::store(const RemoteFile& file) {
  const HubCache::Lock lock = cache_.lock(file.etag, heartbeat_);
  if (cache_.has(commit_, file.name)) return true;  // Another process was first.
  const fs::path blob = cache_.blob(file.etag);
  const auto borrow = [&](const HubCache& other) { return cache_.borrow(other, file.etag); };
  if (!fs::exists(blob) && std::ranges::none_of(other_caches_, borrow)) {
    const fs::path incomplete = take_over_incomplete(blob, heartbeat_);
    try {
      hub_->download(file, incomplete);
      // On NFS, replacing a blob would break the hosts that are reading it.
      if (!fs::exists(blob)) rename_durably(incomplete, blob);
    } catch (const HubError&) {
      throw;
    } catch (const std::runtime_error&) {
      if (fs::exists(incomplete)) throw;
      return false;
    }
  }
  cache_.link(commit_, file.name, file.etag);
  return true;
}

}  // namespace lockstep

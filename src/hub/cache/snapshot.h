#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "../client/hub_client.h"
#include "hub_cache.h"

namespace lockstep {

/// One commit of a repository in the cache, filled file by file.
class Snapshot {
 public:
  /// Offline: uses only the files that are already cached.
  Snapshot(const HubCache& cache, std::string commit);
  /// Online: resolves the revision on the Hub. With `retry` false, the first request is not
  /// retried. The snapshot is in the first cache; what the others hold is not downloaded again.
  Snapshot(std::span<const HubCache> caches, const std::string& revision, HubClient& hub,
           bool retry, Heartbeat heartbeat);

  /// Downloads the file into `folder()` if needed. False when the repository has no such file.
  bool obtain(const std::string& file);

  /// Empty until some file is known to exist.
  [[nodiscard]] const std::string& commit() const { return commit_; }
  [[nodiscard]] std::filesystem::path folder() const { return cache_.snapshot(commit_); }

 private:
  /// False if another process took the download over, because this one seemed dead.
  bool store(const RemoteFile& file);

  const HubCache& cache_;
  std::span<const HubCache> other_caches_;
  std::string revision_;
  std::string commit_;
  HubClient* hub_ = nullptr;
  bool retry_ = false;
  Heartbeat heartbeat_;
};

}  // namespace lockstep

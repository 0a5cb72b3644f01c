#pragma once

#include <filesystem>
#include <string>

#include "hub_cache.h"
#include "hub_client.h"

namespace lockstep {

/// One commit of a model in the cache, filled file by file.
class Snapshot {
 public:
  /// Only what the cache has already.
  Snapshot(const HubCache& cache, const std::string& revision);
  /// The revision as it is on the Hub now. With `retry` false, a first failure to reach it is
  /// final.
  Snapshot(const HubCache& cache, const std::string& revision, HubClient& hub, bool retry,
           Heartbeat heartbeat);

  /// Whether the model has this file, which is then in `folder()`.
  bool obtain(const std::string& file);

  /// Empty until some file is known to exist.
  [[nodiscard]] const std::string& commit() const { return commit_; }
  [[nodiscard]] std::filesystem::path folder() const { return cache_.snapshot(commit_); }

 private:
  void store(const RemoteFile& file);

  const HubCache& cache_;
  std::string revision_;
  std::string commit_;
  HubClient* hub_ = nullptr;
  bool retry_ = false;
  Heartbeat heartbeat_;
};

}  // namespace lockstep

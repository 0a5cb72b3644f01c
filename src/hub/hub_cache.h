#pragma once

#include <string>
#include <string_view>

#include "lockstep/base/files.h"

namespace lockstep {

bool is_commit(std::string_view text);

/// One model's part of the cache that huggingface_hub uses: `blobs/<etag>` hold the content,
/// `snapshots/<commit>/` link to them, and `refs/<revision>` name commits.
class HubCache {
 public:
  HubCache(const fs::path& root, const std::string& model);

  /// Empty when the revision has never been fetched.
  [[nodiscard]] std::string commit_of(const std::string& revision) const;
  [[nodiscard]] fs::path snapshot(const std::string& commit) const;
  [[nodiscard]] bool has(const std::string& commit, const std::string& file) const;
  [[nodiscard]] bool is_known_absent(const std::string& commit, const std::string& file) const;
  [[nodiscard]] fs::path blob(const std::string& etag) const;

  /// Taken by whoever writes or links the blob, huggingface_hub included.
  [[nodiscard]] FileLock lock(const std::string& etag, const Heartbeat& heartbeat) const;
  void link(const std::string& commit, const std::string& file, const std::string& etag) const;

  // These two only save later requests, so they pass over a read-only cache.
  void record_commit(const std::string& revision, const std::string& commit,
                     const Heartbeat& heartbeat) const;
  void record_absent(const std::string& commit, const std::string& file) const;

 private:
  fs::path folder_;
  fs::path locks_;
};

}  // namespace lockstep

#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "../client/repo.h"
#include "lease.h"
#include "lockstep/base/files.h"

namespace lockstep {

bool is_commit(std::string_view text);

/// One repository's part of the cache that huggingface_hub uses: `blobs/<etag>` hold the content,
/// `snapshots/<commit>/` link to them, and `refs/<revision>` name commits.
class HubCache {
 public:
  /// `setting` is the key or variable that moves `root`, for messages.
  HubCache(const fs::path& root, std::string setting, const Repo& repo);

  /// Empty when the revision has never been fetched.
  [[nodiscard]] std::string commit_of(const std::string& revision) const;
  [[nodiscard]] fs::path snapshot(const std::string& commit) const;
  [[nodiscard]] bool has(const std::string& commit, const std::string& file) const;
  [[nodiscard]] bool is_known_absent(const std::string& commit, const std::string& file) const;
  [[nodiscard]] fs::path blob(const std::string& etag) const;
  /// Where huggingface_hub keeps the list of a commit's files.
  [[nodiscard]] fs::path listing(const std::string& commit) const;

  struct Lock {
    /// huggingface_hub takes the same one.
    FileLock flock;
    Lease lease;
  };

  /// Held while writing or linking the blob.
  [[nodiscard]] Lock lock(const std::string& etag, const Heartbeat& heartbeat) const;
  /// Makes the blob a link to the same one in `other`. False if that is not possible.
  [[nodiscard]] bool borrow(const HubCache& other, const std::string& etag) const;
  void link(const std::string& commit, const std::string& file, const std::string& etag) const;
  void remove_abandoned_downloads() const;

  // These only avoid later requests, so failing to write to a read-only cache is not an error.
  void record_commit(const std::string& revision, const std::string& commit,
                     const Heartbeat& heartbeat) const;
  void record_absent(const std::string& commit, const std::string& file) const;
  void record_listing(const std::string& commit, std::string_view json,
                      const Heartbeat& heartbeat) const;

 private:
  void create_folder(const fs::path& folder) const;

  std::string setting_;
  fs::path folder_;
  fs::path locks_;
};

/// Downloads go into the first: the job's `cache_dir` if it is set, and else the environment's.
std::vector<HubCache> caches_of(const Repo& repo, const fs::path& cache_dir,
                                const fs::path& shared);

/// The first cache that knows the revision decides, so that separate requests never get two
/// versions of a repository. Empty if none does.
std::string cached_commit(std::span<const HubCache> caches, const std::string& revision);

}  // namespace lockstep

#include "hub_cache.h"

#include <spdlog/spdlog.h>

#include "incomplete.h"
#include "lockstep/base/error.h"

namespace lockstep {
namespace {

std::string folder_name(const Repo& repo) {
  std::string name = repo.name;
  if (const auto slash = name.find('/'); slash != std::string::npos) name.replace(slash, 1, "--");
  return (repo.is_dataset ? "datasets--" : "models--") + name;
}

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

}  // namespace

bool is_commit(std::string_view text) {
  return text.size() == 40 && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

HubCache::HubCache(const fs::path& root, std::string setting, const Repo& repo)
    : setting_(std::move(setting)),
      folder_(root / folder_name(repo)),
      locks_(root / ".locks" / folder_name(repo)) {}

void HubCache::create_folder(const fs::path& folder) const {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) {
    throw Error("cannot create {}: {}; set {} to move the cache", folder.string(), error.message(),
                setting_);
  }
}

std::string HubCache::commit_of(const std::string& revision) const {
  if (is_commit(revision)) return revision;
  const fs::path reference = folder_ / "refs" / revision;
  std::string commit = is_file(reference) ? read_file(reference) : "";
  if (commit.ends_with('\n')) commit.pop_back();
  return is_commit(commit) ? commit : "";
}

fs::path HubCache::snapshot(const std::string& commit) const {
  return folder_ / "snapshots" / commit;
}

bool HubCache::has(const std::string& commit, const std::string& file) const {
  return !commit.empty() && is_file(snapshot(commit) / file);
}

bool HubCache::is_known_absent(const std::string& commit, const std::string& file) const {
  return !commit.empty() && is_file(folder_ / ".no_exist" / commit / file);
}

fs::path HubCache::blob(const std::string& etag) const { return folder_ / "blobs" / etag; }

fs::path HubCache::listing(const std::string& commit) const {
  return folder_ / "trees" / (commit + ".json");
}

HubCache::Lock HubCache::lock(const std::string& etag, const Heartbeat& heartbeat) const {
  create_folder(locks_);
  create_folder(folder_ / "blobs");
  // Creating the lease beside the blob also makes an NFS client forget that the blob was missing.
  return {FileLock::acquire(locks_ / (etag + ".lock"), heartbeat),
          Lease(lease_of(blob(etag)), heartbeat)};
}

bool HubCache::borrow(const HubCache& other, const std::string& etag) const {
  std::error_code error;
  const fs::path source = fs::canonical(other.blob(etag), error);
  if (error) return false;
  // A hard link outlives the other cache, but cannot cross file systems.
  fs::create_hard_link(source, blob(etag), error);
  if (error) fs::create_symlink(source, blob(etag), error);
  return !error;
}

void HubCache::link(const std::string& commit, const std::string& file,
                    const std::string& etag) const {
  const fs::path name = snapshot(commit) / file;
  create_folder(name.parent_path());
  const fs::path target = blob(etag).lexically_relative(name.parent_path());
  std::error_code error;
  fs::create_symlink(target, name, error);
  if (error == std::errc::file_exists) {
    if (is_file(name)) return;  // Another process may be reading it already.
    fs::remove(name, error);    // A link whose blob was deleted.
    fs::create_symlink(target, name, error);
  }
  // On a file system without symlinks, the snapshot holds the file itself.
  if (error && error != std::errc::file_exists) rename_durably(blob(etag), name);
}

void HubCache::remove_abandoned_downloads() const { remove_abandoned(folder_ / "blobs"); }

void HubCache::record_commit(const std::string& revision, const std::string& commit,
                             const Heartbeat& heartbeat) const try {
  if (commit_of(revision) == commit) return;
  const Lock writer = lock("refs", heartbeat);
  if (commit_of(revision) == commit) return;  // Another process was first.
  const fs::path reference = folder_ / "refs" / revision;
  create_folder(reference.parent_path());
  write_atomically(reference, commit);
} catch (const Error& error) {
  spdlog::warn("the download will not be found offline: {}", error.what());
}

void HubCache::record_absent(const std::string& commit, const std::string& file) const try {
  const fs::path mark = folder_ / ".no_exist" / commit / file;
  create_folder(mark.parent_path());
  File::create(mark);
} catch (const Error& error) {
  spdlog::debug("{}", error.what());
}

void HubCache::record_listing(const std::string& commit, std::string_view json,
                              const Heartbeat& heartbeat) const try {
  const Lock writer = lock("trees", heartbeat);
  create_folder(listing(commit).parent_path());
  write_atomically(listing(commit), json);
} catch (const Error& error) {
  spdlog::debug("{}", error.what());
}

std::vector<HubCache> caches_of(const Repo& repo, const fs::path& cache_dir,
                                const fs::path& shared) {
  std::vector<HubCache> caches;
  if (!cache_dir.empty()) caches.emplace_back(cache_dir, "cache_dir", repo);
  caches.emplace_back(shared, "HF_HOME", repo);
  return caches;
}

std::string cached_commit(std::span<const HubCache> caches, const std::string& revision) {
  for (const HubCache& cache : caches) {
    if (std::string commit = cache.commit_of(revision); !commit.empty()) return commit;
  }
  return "";
}

}  // namespace lockstep

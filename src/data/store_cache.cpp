#include "store_cache.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <random>
#include <system_error>

#include "lockstep/base/error.h"

namespace lockstep::data {
namespace {

/// A file that is removed unless it has been renamed. Its name is unique because some cluster file
/// systems have no locks, and there several processes build one store at once.
class PartialFile {
 public:
  explicit PartialFile(const fs::path& final_path)
      : path_(fmt::format("{}.{:x}.partial", final_path.string(), std::random_device()())) {}
  PartialFile(const PartialFile&) = delete;
  PartialFile& operator=(const PartialFile&) = delete;
  ~PartialFile() { ::unlink(path_.c_str()); }

  [[nodiscard]] const fs::path& path() const { return path_; }

 private:
  fs::path path_;
};

/// A file with no name in any folder. A mapping of it outlives this object.
class MemoryFile {
 public:
  MemoryFile() : descriptor_(::memfd_create("lockstep-tokens", MFD_CLOEXEC)) {
    if (descriptor_ < 0) {
      throw Error("cannot keep tokens in memory: {}", std::generic_category().message(errno));
    }
  }
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile() { ::close(descriptor_); }

  [[nodiscard]] fs::path path() const { return fmt::format("/proc/self/fd/{}", descriptor_); }

 private:
  int descriptor_;
};

/// Removes what killed builds left behind. A live build is never this quiet.
void remove_abandoned_files(const fs::path& folder) {
  const auto cutoff = fs::file_time_type::clock::now() - std::chrono::hours(24);
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const fs::path& path = entry.path();
    if (path.extension() != ".partial" || path.stem().stem().extension() != ".tokens") continue;
    if (entry.last_write_time(error) < cutoff && !error) fs::remove(path, error);
  }
}

CachedStore build_under_lock(const fs::path& path, const FillStore& fill,
                             const Heartbeat& heartbeat) {
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  if (error) throw Error("cannot create {}: {}", path.parent_path().string(), error.message());
  const FileLock lock = FileLock::acquire(fs::path(path).replace_extension(".lock"), heartbeat);
  if (auto store = TokenStore::open(path, heartbeat)) return {std::move(store), true};

  remove_abandoned_files(path.parent_path());
  const PartialFile partial(path);
  const PartialFile spill(path);
  StoreWriter writer(partial.path(), spill.path(), heartbeat);
  writer.finish(fill(writer));
  rename_durably(partial.path(), path);
  return {std::make_shared<const TokenStore>(path), false};
}

}  // namespace

CachedStore find_or_build_store(const fs::path& folder, const std::string& key,
                                const FillStore& fill, const Heartbeat& heartbeat) {
  const fs::path path = folder / (key + ".tokens");
  // A whole store needs no lock, so ranks check it at once and the cache may be read-only.
  if (auto store = TokenStore::open(path, heartbeat)) return {std::move(store), true};
  try {
    return build_under_lock(path, fill, heartbeat);
  } catch (const InputError&) {
    throw;
  } catch (const Error& error) {
    throw InputError("cache_dir: {}; set cache_dir to a writable folder with free space",
                     error.what());
  }
}

std::shared_ptr<const TokenStore> build_store_in_memory(const FillStore& fill,
                                                        const Heartbeat& heartbeat) {
  const MemoryFile file;
  const MemoryFile spill;
  StoreWriter writer(file.path(), spill.path(), heartbeat);
  writer.finish(fill(writer));
  return std::make_shared<const TokenStore>(file.path());
}

}  // namespace lockstep::data

#include "store_cache.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "lockstep/base/error.h"
#include "partial_files.h"

namespace lockstep::data {
namespace {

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

/// Gives a complete store its name. If a builder on another host came first, its store stays: on
/// NFS, replacing it would take it away from the ranks that have mapped it.
std::shared_ptr<const TokenStore> publish(const fs::path& partial, const fs::path& path,
                                          const Heartbeat& heartbeat) {
  if (::link(partial.c_str(), path.c_str()) == 0) {
    sync_directory(path.parent_path());
  } else if (auto store = TokenStore::open(path, heartbeat)) {
    return store;
  } else {
    rename_durably(partial, path);  // Over a damaged store, or where there are no hard links.
  }
  return std::make_shared<const TokenStore>(path);
}

CachedStore build_under_lock(const fs::path& path, const FillStore& fill,
                             const Heartbeat& heartbeat) {
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  if (error) throw Error("cannot create {}: {}", path.parent_path().string(), error.message());
  const FileLock lock = FileLock::acquire(fs::path(path).replace_extension(".lock"), heartbeat);
  for (bool first_try = true;; first_try = false) {
    if (auto store = TokenStore::open(path, heartbeat)) return {std::move(store), true};
    remove_abandoned_files(path.parent_path());  // Also those of a builder that we waited for.
    const PartialFiles partial(path);
    StoreWriter writer(partial.store(), partial.spills(), heartbeat);
    try {
      writer.finish(fill(writer));
      return {publish(partial.store(), path, heartbeat), false};
    } catch (const Error&) {
      // A job that was suspended for long looks dead to the others, and loses its files.
      if (!first_try || partial.all_exist()) throw;
    }
  }
}

}  // namespace

CachedStore find_or_build_store(const fs::path& folder, const std::string& key,
                                const FillStore& fill, const Heartbeat& heartbeat) {
  const fs::path path = folder / (key + ".tokens");
  remove_abandoned_files(folder);
  // A complete store needs no lock, so ranks check it at once and the cache may be read-only.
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
  const std::array<MemoryFile, 3> spills;
  StoreWriter writer(file.path(), {spills[0].path(), spills[1].path(), spills[2].path()},
                     heartbeat);
  writer.finish(fill(writer));
  return std::make_shared<const TokenStore>(file.path());
}

}  // namespace lockstep::data

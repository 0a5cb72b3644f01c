#include "durable_files.h"

#include <fmt/format.h>

namespace lockstep {

fs::path hidden(const fs::path& path, std::string_view suffix) {
  return path.parent_path() / fmt::format(".{}.{}", path.filename().string(), suffix);
}

TemporaryPath::TemporaryPath(const fs::path& target) : path_(hidden(target, "partial")) {
  fs::remove_all(path_);
}

TemporaryPath::~TemporaryPath() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

void SyncedFile::write(std::span<const std::byte> bytes) {
  constexpr std::size_t kSyncEvery = std::size_t{256} << 20U;
  file_.write(bytes);
  unsynced_ += bytes.size();
  if (unsynced_ >= kSyncEvery) sync();
  (*heartbeat_)();
}

void SyncedFile::sync() {
  file_.sync();
  unsynced_ = 0;
  (*heartbeat_)();
}

std::string write_synced(const fs::path& path, const Payload& payload, const Heartbeat& heartbeat) {
  SyncedFile file(path, heartbeat);
  Hasher hasher;
  payload([&](std::span<const std::byte> bytes) {
    file.write(bytes);
    hasher.add(bytes);
  });
  file.sync();
  return hasher.hex();
}

}  // namespace lockstep

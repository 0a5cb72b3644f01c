#pragma once

#include "lockstep/base/hash.h"
#include "lockstep/training/checkpoint.h"

namespace lockstep {

/// A name beside `path` that `remove_leftovers` knows.
fs::path hidden(const fs::path& path, std::string_view suffix);

/// A temporary path to write to until the content is complete. The destructor deletes what is still
/// there, so that a failed save frees its space.
class TemporaryPath {
 public:
  explicit TemporaryPath(const fs::path& target);
  TemporaryPath(const TemporaryPath&) = delete;
  TemporaryPath& operator=(const TemporaryPath&) = delete;
  ~TemporaryPath();

  [[nodiscard]] const fs::path& path() const { return path_; }

 private:
  fs::path path_;
};

/// A new file that is synced as it grows: one sync of a whole large file could outlast ddp_timeout
/// with no heartbeat.
class SyncedFile {
 public:
  SyncedFile(const fs::path& path, const Heartbeat& heartbeat)
      : file_(File::create(path)), heartbeat_(&heartbeat) {}

  void write(std::span<const std::byte> bytes);
  void sync();

 private:
  File file_;
  const Heartbeat* heartbeat_;
  std::size_t unsynced_ = 0;
};

/// Returns the checksum.
std::string write_synced(const fs::path& path, const Payload& payload, const Heartbeat& heartbeat);

}  // namespace lockstep

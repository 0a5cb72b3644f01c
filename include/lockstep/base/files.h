#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "lockstep/base/heartbeat.h"

namespace lockstep {

namespace fs = std::filesystem;

/// An open file. Every failure names the path and the system's reason: an InputError when opening
/// or reading an input, an Error when writing.
class File {
 public:
  static File open(const fs::path& path);
  /// Creates or truncates the file.
  static File create(const fs::path& path);
  /// Opens the file for appending, creating it if needed.
  static File append(const fs::path& path);

  File(File&& other) noexcept;
  File& operator=(File&& other) noexcept;
  ~File();

  [[nodiscard]] const fs::path& path() const { return path_; }
  [[nodiscard]] int descriptor() const { return descriptor_; }
  [[nodiscard]] std::uint64_t size() const;

  /// Fills `out`; a file that ends early is an error.
  void read_at(std::uint64_t offset, std::span<std::byte> out) const;
  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  void sync();

 private:
  File(fs::path path, int descriptor);

  fs::path path_;
  int descriptor_;
};

/// A whole file mapped read-only. Processes that map one file share its pages.
class MappedFile {
 public:
  explicit MappedFile(const fs::path& path);
  MappedFile(MappedFile&& other) noexcept;
  MappedFile& operator=(MappedFile&& other) noexcept;
  ~MappedFile();

  [[nodiscard]] std::span<const std::byte> bytes() const { return {data_, size_}; }
  [[nodiscard]] std::string_view text() const {
    return {reinterpret_cast<const char*>(data_), size_};
  }

 private:
  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
};

/// An exclusive lock on a file, which the kernel releases however the process ends.
class FileLock {
 public:
  /// nullopt when another process holds the lock.
  static std::optional<FileLock> try_acquire(const fs::path& path);
  /// Blocks until the lock is free, sending heartbeats meanwhile.
  static FileLock acquire(const fs::path& path, const Heartbeat& heartbeat);

 private:
  explicit FileLock(File file) : file_(std::move(file)) {}

  File file_;
};

std::string read_file(const fs::path& path);

/// The Hasher digest of a file's bytes.
std::string hash_file(const fs::path& path, const Heartbeat& heartbeat = no_heartbeat);

void sync_directory(const fs::path& path);

/// Renames a synced file or folder, and syncs the parent so that the name survives a power failure.
void rename_durably(const fs::path& from, const fs::path& to);

/// Readers see the old content or the new, never a partial write.
void write_atomically(const fs::path& path, std::string_view content);

}  // namespace lockstep

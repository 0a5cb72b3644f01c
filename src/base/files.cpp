#include "lockstep/base/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "lockstep/base/error.h"
#include "lockstep/base/hash.h"
#include "lockstep/base/pieces.h"

namespace lockstep {
namespace {

template <class Kind = Error>
[[noreturn]] void fail(std::string_view action, const fs::path& path) {
  const std::string reason = std::generic_category().message(errno);
  throw Kind("cannot {} {}: {}", action, path.string(), reason);
}

int open_for_writing(const fs::path& path, int mode) {
  const int descriptor = ::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | mode, 0666);
  if (descriptor < 0) fail("create", path);
  return descriptor;
}

}  // namespace

File::File(fs::path path, int descriptor) : path_(std::move(path)), descriptor_(descriptor) {}

File File::open(const fs::path& path) {
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) fail<InputError>("open", path);
  return {path, descriptor};
}

File File::create(const fs::path& path) { return {path, open_for_writing(path, O_TRUNC)}; }

File File::append(const fs::path& path) { return {path, open_for_writing(path, O_APPEND)}; }

File::File(File&& other) noexcept
    : path_(std::move(other.path_)), descriptor_(std::exchange(other.descriptor_, -1)) {}

File& File::operator=(File&& other) noexcept {
  std::swap(path_, other.path_);
  std::swap(descriptor_, other.descriptor_);
  return *this;
}

File::~File() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

std::uint64_t File::size() const {
  struct stat status{};
  if (::fstat(descriptor_, &status) != 0) fail<InputError>("read", path_);
  if (S_ISDIR(status.st_mode)) throw InputError("{} is a folder, not a file", path_.string());
  return static_cast<std::uint64_t>(status.st_size);
}

void File::read_at(std::uint64_t offset, std::span<std::byte> out) const {
  while (!out.empty()) {
    const ssize_t count = ::pread(descriptor_, out.data(), out.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail<InputError>("read", path_);
    if (count == 0) throw InputError("{} is truncated at byte {}", path_.string(), offset);
    out = out.subspan(count);
    offset += count;
  }
}

void File::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail("write", path_);
    bytes = bytes.subspan(count);
  }
}

void File::sync() {
  // Some file systems have no fsync, at least for folders.
  if (::fsync(descriptor_) != 0 && errno != EINVAL && errno != ENOSYS && errno != EOPNOTSUPP)
    fail("sync", path_);
}

MappedFile::MappedFile(const fs::path& path) {
  const File file = File::open(path);
  size_ = file.size();
  if (size_ == 0) return;
  void* address = ::mmap(nullptr, size_, PROT_READ, MAP_SHARED, file.descriptor(), 0);
  if (address == MAP_FAILED) fail<InputError>("map", path);
  data_ = static_cast<std::byte*>(address);
}

MappedFile::MappedFile(MappedFile&& other) noexcept
    : data_(std::exchange(other.data_, nullptr)), size_(std::exchange(other.size_, 0)) {}

MappedFile& MappedFile::operator=(MappedFile&& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  return *this;
}

MappedFile::~MappedFile() {
  if (data_ != nullptr) ::munmap(data_, size_);
}

std::optional<FileLock> FileLock::try_acquire(const fs::path& path) {
  File file = File::append(path);
  if (::flock(file.descriptor(), LOCK_EX | LOCK_NB) != 0) {
    if (errno == EWOULDBLOCK || errno == EINTR) return std::nullopt;
    // Some cluster file systems are mounted without flock support; continue unlocked there.
    if (errno != ENOSYS && errno != ENOLCK && errno != EOPNOTSUPP) fail("lock", path);
  }
  return FileLock(std::move(file));
}

FileLock FileLock::acquire(const fs::path& path, const Heartbeat& heartbeat) {
  while (true) {
    if (auto lock = try_acquire(path)) return std::move(*lock);
    heartbeat();
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

std::string read_file(const fs::path& path) {
  const File file = File::open(path);
  // Pipes and the files under /proc report no size, so read to the end.
  std::string content;
  content.reserve(file.size());
  std::vector<char> buffer(std::size_t{1} << 16U);
  while (true) {
    const ssize_t count = ::read(file.descriptor(), buffer.data(), buffer.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail<InputError>("read", path);
    if (count == 0) return content;
    content.append(buffer.data(), count);
  }
}

std::string hash_file(const fs::path& path, const Heartbeat& heartbeat) {
  const File file = File::open(path);
  Hasher hasher;
  for_each_piece(file, file.size(), heartbeat,
                 [&](std::span<const std::byte> piece) { hasher.add(piece); });
  return hasher.hex();
}

void sync_directory(const fs::path& path) { File::open(path.empty() ? "." : path).sync(); }

void rename_durably(const fs::path& from, const fs::path& to) {
  if (std::rename(from.c_str(), to.c_str()) != 0) fail("rename", from);
  sync_directory(to.parent_path());
}

void write_atomically(const fs::path& path, std::string_view content) {
  const fs::path partial = path.parent_path() / ("." + path.filename().string() + ".partial");
  try {
    File file = File::create(partial);
    file.write(content);
    file.sync();
    rename_durably(partial, path);
  } catch (const Error&) {
    std::error_code ignored;
    fs::remove(partial, ignored);
    throw;
  }
}

}  // namespace lockstep

#include "partial_files.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <mutex>
#include <random>

#include "lockstep/base/hash.h"
#include "lockstep/base/kernel_files.h"
#include "lockstep/base/strings.h"

// A file is named KEY.tokens.HOST-PID-RANDOM.partial. Its builder cannot be told by a lock, which
// on some file systems holds on one host only.

namespace lockstep::data {
namespace {

constexpr std::chrono::seconds kTouchInterval{20};
/// Allows for a file server's attribute cache, and for clocks that differ between hosts.
constexpr std::chrono::minutes kLongestSilence{10};
/// Release 0.1.0 names no builder, and does not touch its files.
constexpr std::chrono::hours kLongestUnnamedSilence{24};

/// Equal for processes that see each other's ids, which containers with one host name do not.
std::string process_space() {
  std::error_code error;
  const std::string boot = read_kernel_file("/proc/sys/kernel/random/boot_id");
  const fs::path ids = fs::read_symlink("/proc/self/ns/pid", error);
  if (boot.empty() || error) return {};
  return fmt::format("{:x}", hash64(boot + ids.string()));
}

bool is_abandoned(const fs::directory_entry& file) {
  const auto builder = split_at('-', file.path().stem().extension().string().substr(1));
  const bool named = builder.size() == 3;
  if (named && !builder[0].empty() && builder[0] == process_space()) {
    const auto id = parse_exact<pid_t>(builder[1]);
    if (id && ::kill(*id, 0) != 0 && errno == ESRCH) return true;
  }
  std::error_code error;
  const fs::file_time_type touched = file.last_write_time(error);
  return !error && touched < fs::file_time_type::clock::now() -
                                 (named ? kLongestSilence : kLongestUnnamedSilence);
}

}  // namespace

PartialFiles::PartialFiles(const fs::path& store_path) {
  for (fs::path& path : paths_) {
    path = fmt::format("{}.{}-{}-{:x}.partial", store_path.string(), process_space(), ::getpid(),
                       std::random_device()());
  }
  toucher_ = std::jthread([this](const std::stop_token& stop) { keep_touching(stop); });
}

PartialFiles::~PartialFiles() {
  for (const fs::path& path : paths_) ::unlink(path.c_str());
}

bool PartialFiles::all_exist() const {
  return std::ranges::all_of(
      paths_, [](const fs::path& path) { return ::access(path.c_str(), F_OK) == 0; });
}

void PartialFiles::keep_touching(const std::stop_token& stop) const {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any timer;
  while (!timer.wait_for(lock, stop, kTouchInterval, [&] { return stop.stop_requested(); })) {
    std::error_code ignored;
    for (const fs::path& path : paths_) {
      fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
    }
  }
}

void remove_abandoned_files(const fs::path& folder) {
  std::error_code error;
  for (fs::directory_iterator file(folder, error); file != fs::end(file); file.increment(error)) {
    const fs::path& path = file->path();
    if (path.extension() != ".partial" || path.stem().stem().extension() != ".tokens") continue;
    if (is_abandoned(*file)) ::unlink(path.c_str());
  }
}

}  // namespace lockstep::data

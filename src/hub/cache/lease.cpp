#include "lease.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <condition_variable>
#include <csignal>
#include <mutex>
#include <sstream>

#include "lockstep/base/error.h"
#include "lockstep/base/kernel_files.h"

namespace lockstep {
namespace {

constexpr std::chrono::seconds kRenewal{1};
constexpr std::chrono::seconds kExpiry{10};

std::string this_host() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

/// O_EXCL is atomic across hosts on NFS, Lustre and GPFS.
bool create_exclusively(const fs::path& path) {
  const int descriptor = ::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor >= 0) return ::close(descriptor) == 0;
  if (errno == EEXIST) return false;
  throw Error("cannot create {}: {}", path.string(), std::generic_category().message(errno));
}

bool holder_died_on_this_host(const std::string& content) {
  std::string host;
  pid_t process = 0;
  std::istringstream(content) >> host >> process;
  return host == this_host() && process > 0 && ::kill(process, 0) != 0 && errno == ESRCH;
}

/// Looks for change rather than at the file's age, because the hosts' clocks may differ.
void wait_and_create(const fs::path& path, const Heartbeat& heartbeat) {
  std::string seen;
  auto last_change = std::chrono::steady_clock::now();
  while (!create_exclusively(path)) {
    const std::string content = read_kernel_file(path);  // Empty if it has just been released.
    const auto now = std::chrono::steady_clock::now();
    if (std::exchange(seen, content) != content) last_change = now;
    if (holder_died_on_this_host(content) || now - last_change > kExpiry) {
      std::error_code error;
      fs::remove(path, error);
      if (error) throw Error("cannot remove {}: {}", path.string(), error.message());
      last_change = now;
    }
    heartbeat();
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
}

void renew(const std::stop_token& stop, File file) try {
  std::mutex mutex;
  std::condition_variable_any stopped;
  std::unique_lock lock(mutex);
  while (!stopped.wait_for(lock, stop, kRenewal, [&] { return stop.stop_requested(); })) {
    file.write(".");
    file.sync();  // NFS would show it to other hosts only half a minute later.
  }
} catch (const Error& error) {
  spdlog::debug("{}", error.what());
}

}  // namespace

Lease::Lease(fs::path path, const Heartbeat& heartbeat)
    : path_(std::move(path)), holder_(fmt::format("{} {} ", this_host(), ::getpid())) {
  wait_and_create(path_, heartbeat);
  File file = File::append(path_);
  file.write(holder_);
  renewer_ = std::jthread(renew, std::move(file));
}

Lease::~Lease() {
  renewer_ = {};
  std::error_code ignored;
  if (read_kernel_file(path_).starts_with(holder_)) fs::remove(path_, ignored);
}

}  // namespace lockstep

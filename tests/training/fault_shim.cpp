// An LD_PRELOAD library that injects a fault into one rank of `train` at a chosen call.
//
// A call is described as "write PATH", "sync PATH", "rename PATH", "remove PATH" or "allocate" (a
// tensor, on the main thread). tests/support/faults.py sets the variables:
//   FAULT_CALLS   an extended glob for the calls that count
//   FAULT_AT      the first of them, counting from 1, that gets the fault
//   FAULT_ACTION  fail_once, fail, signal, hang, slow or none
//   FAULT_VALUE   the errno, the signal, or the delay in microseconds
//   FAULT_RANK    the rank
//   FAULT_TRACE   a file that gets a line for each call that counts

#include <fcntl.h>
#include <fnmatch.h>
#include <malloc.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

using Text = std::array<char, PATH_MAX + 16>;

const char* variable(const char* name, const char* fallback) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : fallback;
}

int number(const char* name) {
  return static_cast<int>(std::strtol(variable(name, "0"), nullptr, 10));
}

struct Fault {
  // mpirun and the shell before it load the library too.
  bool armed = std::strcmp(program_invocation_short_name, "train") == 0 &&
               number("OMPI_COMM_WORLD_RANK") == number("FAULT_RANK");
  const char* calls = variable("FAULT_CALLS", "");
  const char* action = variable("FAULT_ACTION", "none");
  const char* trace = variable("FAULT_TRACE", nullptr);
  int at = number("FAULT_AT");
  int value = number("FAULT_VALUE");

  [[nodiscard]] bool is(const char* name) const { return std::strcmp(action, name) == 0; }
};

// Calls made before its static initialization see it zeroed, and so disarmed.
const Fault kFault;

void trace(const char* call) {
  if (kFault.trace == nullptr) return;
  const int file = ::open(kFault.trace, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  ::dprintf(file, "%s\n", call);
  ::close(file);
}

bool fails(const char* call) {
  static std::atomic<int> seen = 0;
  if (!kFault.armed || ::fnmatch(kFault.calls, call, FNM_EXTMATCH) != 0) return false;
  trace(call);
  const int count = ++seen;
  if (count < kFault.at) return false;
  const bool first = count == kFault.at;
  if (kFault.is("slow")) ::usleep(kFault.value);
  if (kFault.is("signal") && first) ::kill(::getpid(), kFault.value);
  while (kFault.is("hang")) ::pause();
  if (!kFault.is("fail") && !(kFault.is("fail_once") && first)) return false;
  errno = kFault.value;
  return true;
}

bool fails(const char* verb, const char* path) {
  Text call{};
  return std::snprintf(call.data(), call.size(), "%s %s", verb, path) > 0 && fails(call.data());
}

bool fails(const char* verb, int descriptor) {
  std::array<char, 32> link{};
  Text path{};
  return std::snprintf(link.data(), link.size(), "/proc/self/fd/%d", descriptor) > 0 &&
         ::readlink(link.data(), path.data(), PATH_MAX) > 0 && fails(verb, path.data());
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved.
#pragma GCC visibility push(default)
extern "C" {

ssize_t write(int descriptor, const void* bytes, size_t count) {
  return fails("write", descriptor) ? -1 : ::syscall(SYS_write, descriptor, bytes, count);
}

int fsync(int descriptor) {
  return fails("sync", descriptor) ? -1 : static_cast<int>(::syscall(SYS_fsync, descriptor));
}

int rename(const char* from, const char* to) noexcept {
  return fails("rename", from) ? -1 : ::renameat(AT_FDCWD, from, AT_FDCWD, to);
}

int unlinkat(int folder, const char* name, int flags) noexcept {
  if (fails("remove", folder)) return -1;
  return static_cast<int>(::syscall(SYS_unlinkat, folder, name, flags));
}

int posix_memalign(void** block, size_t alignment, size_t size) noexcept {
  if (::gettid() == ::getpid() && fails("allocate")) return ENOMEM;
  *block = ::memalign(alignment, size);
  return *block != nullptr ? 0 : ENOMEM;
}
}
#pragma GCC visibility pop
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

// An LD_PRELOAD library in which flock locks nothing, as on some cluster file systems. The call
// fails with FLOCK_ERRNO, or succeeds for every process if that is 0.

#include <cerrno>
#include <cstdlib>

extern "C" [[gnu::visibility("default")]] int flock(int /*descriptor*/, int /*operation*/) {
  const char* value = std::getenv("FLOCK_ERRNO");
  errno = value != nullptr ? static_cast<int>(std::strtol(value, nullptr, 10)) : 0;
  return errno == 0 ? 0 : -1;
}

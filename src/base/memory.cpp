#include "lockstep/base/memory.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <string>

#include "lockstep/base/files.h"
#include "lockstep/base/kernel_files.h"

namespace lockstep {
namespace {

constexpr std::int64_t kKibibyte = 1024;

struct CgroupNames {
  const char* limit;
  const char* usage;
  const char* statistic_prefix;
};

constexpr std::array kCgroupNames = {
    CgroupNames{"memory.max", "memory.current", ""},
    CgroupNames{"memory.high", "memory.current", ""},
    CgroupNames{"memory.limit_in_bytes", "memory.usage_in_bytes", "total_"},
};

/// Usage without the page cache, which the kernel evicts before it runs out of memory.
std::int64_t non_cache_bytes(const fs::path& cgroup, const CgroupNames& names) {
  std::int64_t used = read_kernel_number(cgroup / names.usage).value_or(0);
  for (const std::string cache : {"active_file", "inactive_file"}) {
    used -= read_kernel_number(cgroup / "memory.stat", names.statistic_prefix + cache).value_or(0);
  }
  return std::max<std::int64_t>(used, 0);
}

}  // namespace

std::int64_t peak_resident_bytes() {
  // getrusage is only the fallback: its peak includes the program that ran before exec.
  if (const auto peak = read_kernel_number("/proc/self/status", "VmHWM:")) return *peak * kKibibyte;
  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss * kKibibyte;
}

std::int64_t available_memory_bytes(const fs::path& root) {
  const auto node = read_kernel_number(root / "proc/meminfo", "MemAvailable:");
  std::int64_t available =
      node ? *node * kKibibyte : ::sysconf(_SC_AVPHYS_PAGES) * ::sysconf(_SC_PAGESIZE);
  for (const fs::path& cgroup : cgroup_folders("memory", root)) {
    for (const CgroupNames& names : kCgroupNames) {
      if (const auto limit = read_kernel_number(cgroup / names.limit)) {
        available = std::min(available, *limit - non_cache_bytes(cgroup, names));
      }
    }
  }
  return std::max<std::int64_t>(available, 0);
}

}  // namespace lockstep

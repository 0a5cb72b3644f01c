#pragma once

#include <cstdint>
#include <filesystem>

namespace lockstep {

/// This process's peak resident set size (RSS).
std::int64_t peak_resident_bytes();

/// The memory that this process can still allocate: the node's available memory, capped by the
/// cgroup's limit. Tests replace `/` with `root`.
std::int64_t available_memory_bytes(const std::filesystem::path& root = "/");

}  // namespace lockstep

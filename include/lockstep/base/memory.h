#pragma once

#include <cstdint>

namespace lockstep {

/// The most memory that this process has had resident.
std::int64_t peak_resident_bytes();

/// What this process could still take: the node's available memory, within its cgroup's limit.
std::int64_t available_memory_bytes();

}  // namespace lockstep

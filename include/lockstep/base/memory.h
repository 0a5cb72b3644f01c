#pragma once

#include <cstdint>
#include <filesystem>

namespace lockstep {

/// The most memory that this process has had resident.
std::int64_t peak_resident_bytes();

/// What this process could still take: the node's available memory, within its cgroup's limit.
/// `root` stands for `/`.
std::int64_t available_memory_bytes(const std::filesystem::path& root = "/");

}  // namespace lockstep

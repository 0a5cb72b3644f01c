#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

// Readers for /proc and /sys. A container may hide any of these files, so a missing one is not an
// error.

/// The file without its last newline; empty when it cannot be read.
std::string read_kernel_file(const std::filesystem::path& path);

/// The number at the start of the file, or after the word `label` at the start of a line.
std::optional<std::int64_t> read_kernel_number(const std::filesystem::path& path,
                                               std::string_view label = {});

/// Splits at `separator`. Empty text gives no parts, and a trailing separator adds no empty part.
std::vector<std::string> split_at(char separator, const std::string& text);

/// The folders of this process's cgroup and its ancestors, whose limits all apply. Covers cgroup v1
/// (for `controller`) and v2. Tests replace `/` with `root`.
std::vector<std::filesystem::path> cgroup_folders(std::string_view controller,
                                                  const std::filesystem::path& root);

}  // namespace lockstep

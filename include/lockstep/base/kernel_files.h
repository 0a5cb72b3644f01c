#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

// What Linux says under /proc and /sys. Containers hide any of it, so a missing file is no error.

/// The file without its last newline; empty when it cannot be read.
std::string read_kernel_file(const std::filesystem::path& path);

/// The number at the start of the file, or after the word `label` at the start of a line.
std::optional<std::int64_t> read_kernel_number(const std::filesystem::path& path,
                                               std::string_view label = {});

/// The parts between separators. Empty text has none, and a separator at the end adds none.
std::vector<std::string> split_at(char separator, const std::string& text);

/// The folders of this process's cgroup and of its ancestors, whose limits all apply: version 1 for
/// `controller`, and version 2. `root` stands for `/`.
std::vector<std::filesystem::path> cgroup_folders(std::string_view controller,
                                                  const std::filesystem::path& root);

}  // namespace lockstep

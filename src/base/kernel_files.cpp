#include "lockstep/base/kernel_files.h"

#include <algorithm>
#include <sstream>

#include "lockstep/base/error.h"
#include "lockstep/base/files.h"

namespace lockstep {
namespace {

bool list_contains(const std::string& names, std::string_view name) {
  return std::ranges::count(split_at(',', names), name) > 0;
}

/// Parses lines such as "4:cpu,cpuacct:/jobs/7". In cgroup v2 the controller field is empty.
std::optional<fs::path> own_cgroup(std::string_view controller, const fs::path& root) {
  for (const std::string& line : split_at('\n', read_kernel_file(root / "proc/self/cgroup"))) {
    const auto fields = split_at(':', line);
    if (fields.size() < 3) continue;
    if (controller.empty() ? fields[1].empty() : list_contains(fields[1], controller)) {
      return line.substr(fields[0].size() + fields[1].size() + 2);
    }
  }
  return std::nullopt;
}

}  // namespace

std::string read_kernel_file(const fs::path& path) {
  try {
    std::string text = read_file(path);
    if (text.ends_with('\n')) text.pop_back();
    return text;
  } catch (const InputError&) {
    return {};
  }
}

std::optional<std::int64_t> read_kernel_number(const fs::path& path, std::string_view label) {
  for (const std::string& line : split_at('\n', read_kernel_file(path))) {
    std::istringstream words(line);
    std::string first;
    if (!label.empty()) words >> first;
    if (std::int64_t number = 0; first == label && words >> number) return number;
  }
  return std::nullopt;
}

std::vector<std::string> split_at(char separator, const std::string& text) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

std::vector<fs::path> cgroup_folders(std::string_view controller, const fs::path& root) {
  std::vector<fs::path> folders;
  for (const std::string& line : split_at('\n', read_kernel_file(root / "proc/self/mountinfo"))) {
    // "id parent device subtree mount-point ... - type source options"
    const auto fields = split_at(' ', line);
    if (fields.size() < 10) continue;
    const std::string& type = fields[fields.size() - 3];
    const bool version1 = type == "cgroup" && list_contains(fields.back(), controller);
    if (!version1 && type != "cgroup2") continue;
    const auto group = own_cgroup(version1 ? controller : "", root);
    if (!group) continue;
    // A container mounts only its own subtree of the hierarchy.
    folders.push_back(root / fs::path(fields[4]).relative_path());
    for (const fs::path& part : group->lexically_relative(fields[3])) {
      if (part == "." || part == "..") break;
      folders.push_back(folders.back() / part);
    }
  }
  return folders;
}

}  // namespace lockstep

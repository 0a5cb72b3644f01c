#include "lockstep/job/detail/published_job.h"

#include <filesystem>
#include <regex>

namespace lockstep {

bool names_hub_repo(const std::string& name_or_path) {
  std::error_code ignored;
  return std::regex_match(name_or_path, std::regex(R"(\w[\w.-]{0,95}(/\w[\w.-]{0,95})?)")) &&
         !std::filesystem::exists(name_or_path, ignored);
}

std::string without_folders(const std::string& name_or_path) {
  if (names_hub_repo(name_or_path)) return name_or_path;
  const std::filesystem::path path = std::filesystem::path(name_or_path).lexically_normal();
  return (path.has_filename() ? path : path.parent_path()).filename().string();
}

}  // namespace lockstep

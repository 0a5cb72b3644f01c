#include "folder_name.h"

#include <fmt/chrono.h>
#include <glob.h>

#include <algorithm>
#include <ctime>

#include "lockstep/base/error.h"
#include "run_record.h"

namespace lockstep {
namespace {

constexpr std::string_view kTime = "{time}";

std::string replace_all(std::string text, std::string_view from, std::string_view to) {
  for (auto at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

std::string model_label(const ModelSettings& model) {
  for (std::string name : {model.model_name_or_path, model.config_name}) {
    // Or "./my-model/" would make a hidden folder.
    while (name.starts_with("./") || name.starts_with("../")) name.erase(0, name.find('/') + 1);
    if (name.ends_with('/')) name.pop_back();
    if (!name.empty()) return replace_all(name, "/", "-");
  }
  return model.model_type;
}

std::string name_with_model(const Job& job) {
  std::string name = replace_all(job.output.output_dir, "{model}", model_label(job.model));
  while (name.size() > 1 && name.back() == '/') name.pop_back();
  return name;
}

fs::path unused_folder(const std::string& name) {
  for (std::time_t now = std::time(nullptr);; ++now) {
    std::tm local{};
    ::localtime_r(&now, &local);
    fs::path folder = replace_all(name, kTime, fmt::format("{:%Y-%m-%d_%H-%M-%S}", local));
    if (!fs::exists(folder)) return folder;
  }
}

/// The folders that the name could have stood for, newest first.
std::vector<fs::path> earlier_folders(std::string name) {
  for (const char* special : {"\\", "*", "?", "["})
    name = replace_all(name, special, std::string("\\") + special);
  glob_t found{};
  const std::string pattern = replace_all(name, kTime, "[0-9]*_[0-9]*");
  std::vector<fs::path> folders;
  if (::glob(pattern.c_str(), 0, nullptr, &found) == 0)
    folders.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  ::globfree(&found);
  std::ranges::sort(folders, std::greater());
  return folders;
}

}  // namespace

bool can_resume_in(const fs::path& folder, const Identity& identity, const OutputSettings& output) {
  try {
    const auto record = read_run_record(folder);
    return record && choose_start(folder, *record, identity, output) == Start::kOwnCheckpoint &&
           (!fs::exists(folder / kLockFile) || FileLock::try_acquire(folder / kLockFile));
  } catch (const Error&) {
    return false;  // Somebody else's folder is no reason to refuse a new one.
  }
}

fs::path resolve_output_dir(const Job& job, const Identity& identity) {
  std::string name = name_with_model(job);
  if (name.find(kTime) == std::string::npos) return name;
  for (const fs::path& folder : earlier_folders(name)) {
    if (can_resume_in(folder, identity, job.output)) return folder;
  }
  return unused_folder(name);
}

bool folder_is_fixed(const OutputSettings& output) {
  return output.output_dir.find(kTime) == std::string::npos;
}

std::vector<fs::path> possible_output_dirs(const Job& job) {
  if (job.output.output_dir.empty()) return {};
  const std::string name = name_with_model(job);
  return folder_is_fixed(job.output) ? std::vector<fs::path>{name} : earlier_folders(name);
}

fs::path nearest_existing(const fs::path& path) {
  fs::path existing = fs::absolute(path);
  for (std::error_code ignored; !fs::exists(existing, ignored) && existing.has_relative_path();)
    existing = existing.parent_path();
  return existing;
}

fs::path claim_folder_beside(const fs::path& folder) {
  fs::path name = fs::absolute(folder).lexically_normal();
  if (!name.has_filename()) name = name.parent_path();
  for (int i = 1;; ++i) {
    fs::path beside =
        fmt::format("{}-recovered{}", name.string(), i > 1 ? fmt::format("-{}", i) : "");
    if (!fs::exists(beside) && fs::create_directories(beside)) return beside;
  }
}

fs::path claim_output_dir(const Job& job) {
  std::string name = name_with_model(job);
  if (name.find(kTime) == std::string::npos) return name;
  while (true) {
    fs::path folder = unused_folder(name);
    if (fs::create_directories(folder)) return folder;
  }
}

}  // namespace lockstep

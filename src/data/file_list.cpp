#include "file_list.h"

#include <glob.h>

#include <algorithm>
#include <memory>

#include "lockstep/base/error.h"
#include "lockstep/base/strings.h"
#include "text_utils.h"

namespace lockstep::data {
namespace {

std::vector<fs::path> glob_files(const std::string& pattern) {
  glob_t found{};
  const std::unique_ptr<glob_t, void (*)(glob_t*)> owner(&found, ::globfree);
  if (::glob(pattern.c_str(), GLOB_NOSORT | GLOB_BRACE, nullptr, &found) != 0) return {};
  // Sorted here, by bytes: glob's own order depends on the locale.
  std::vector<std::string> names(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  std::ranges::sort(names);
  std::vector<fs::path> files;
  for (const std::string& name : names) {
    std::error_code ignored;
    if (fs::is_regular_file(name, ignored)) files.emplace_back(name);
  }
  return files;
}

std::vector<fs::path> expand(std::string_view key, const std::string& pattern) {
  std::error_code error;
  const fs::file_status status = fs::status(pattern, error);
  // A name such as `notes [1].txt` means itself when it exists.
  if (fs::is_regular_file(status)) return {pattern};
  if (fs::is_directory(status)) {
    throw InputError("{}: {} is a folder; name its files with a glob such as '{}'", key, pattern,
                     (fs::path(pattern) / "*.txt").string());
  }
  if (fs::exists(status)) {
    throw InputError("{}: {} is a pipe or a device; save the data to a file first", key, pattern);
  }
  if (pattern.find_first_of("*?[{") == std::string::npos) {
    throw InputError("{}: cannot open {}: {}", key, pattern, error.message());
  }
  std::vector<fs::path> files = glob_files(pattern);
  if (files.empty()) throw InputError("{}: no file matches {}", key, pattern);
  return files;
}

}  // namespace

FileFormat format_of(const fs::path& path) {
  fs::path name = ascii_lower(path.filename().string());
  if (name.extension() == ".gz") name = name.stem();
  const fs::path extension = name.extension();
  if (extension == ".csv") return FileFormat::kCsv;
  if (extension == ".tsv") return FileFormat::kTsv;
  if (extension == ".json") return FileFormat::kJson;
  if (extension == ".jsonl" || extension == ".ndjson") return FileFormat::kJsonLines;
  return FileFormat::kText;
}

std::vector<fs::path> expand_paths(std::string_view key, const std::vector<std::string>& patterns) {
  std::vector<fs::path> files;
  for (const std::string& pattern : patterns) {
    const std::vector<fs::path> matches = expand(key, pattern);
    files.insert(files.end(), matches.begin(), matches.end());
  }
  return files;
}

}  // namespace lockstep::data

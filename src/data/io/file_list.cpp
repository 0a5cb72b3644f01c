#include "file_list.h"

#include <algorithm>

#include "data_folder.h"
#include "lockstep/base/error.h"
#include "lockstep/data/detail/loading.h"
#include "wildcards.h"

namespace lockstep::data {
namespace {

std::string_view split_of_key(std::string_view key) {
  return key == "input_file" ? "test" : key.substr(0, key.find('_'));
}

/// Its index files would be read as records.
void refuse_glob_over_saved_dataset(const std::string& pattern, const fs::path& file) {
  const fs::path name = file.filename();
  if ((name == "dataset_info.json" || name == "dataset_dict.json") &&
      !find_saved_splits(file.parent_path()).empty()) {
    throw InputError("{} matches {}, which save_to_disk wrote; name the folder itself", pattern,
                     file.string());
  }
}

std::vector<fs::path> expand(std::string_view key, const std::string& pattern, DataRules rules,
                             Notes& warnings) {
  std::error_code error;
  const fs::file_status status = fs::status(pattern, error);
  // A name such as `notes [1].txt` means itself when it exists.
  if (fs::is_regular_file(status)) return {pattern};
  if (fs::is_directory(status)) return files_in_folder(pattern, split_of_key(key), warnings);
  if (fs::exists(status)) {
    throw InputError("{} is a pipe or a device; save the data to a file first", pattern);
  }
  if (pattern.find_first_of("*?[{") == std::string::npos) {
    throw InputError("cannot open {}: {}", pattern, error.message());
  }
  std::vector<fs::path> files = glob_files(pattern, rules);
  if (files.empty()) throw InputError("no file matches {}", pattern);
  for (const fs::path& file : files) refuse_glob_over_saved_dataset(pattern, file);
  return files;
}

}  // namespace

std::vector<fs::path> expand_paths(std::string_view key, const std::vector<std::string>& patterns,
                                   DataRules rules, Notes* warnings) try {
  std::vector<fs::path> files;
  Notes unwanted;
  for (const std::string& pattern : patterns) {
    std::ranges::move(expand(key, pattern, rules, warnings != nullptr ? *warnings : unwanted),
                      std::back_inserter(files));
  }
  return files;
} catch (const InputError& error) {
  throw InputError("{}: {}", key, error.what());
}

std::optional<std::int64_t> training_bytes(const DataSettings& settings) {
  if (settings.train_file.empty()) return settings.dataset.unfetched_bytes;
  try {
    std::uintmax_t bytes = 0;
    for (const fs::path& file : expand_paths("train_file", settings.train_file, settings.rules))
      bytes += fs::file_size(file) * typical_expansion(file);
    return bytes;
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
}

}  // namespace lockstep::data

#include "file_list.h"

#include <algorithm>
#include <map>

#include "lockstep/base/error.h"
#include "lockstep/base/strings.h"
#include "lockstep/data/detail/loading.h"
#include "wildcards.h"

namespace lockstep::data {
namespace {

void refuse_datasets_folder(const fs::path& folder) {
  std::error_code ignored;
  const auto has = [&](const char* name) { return fs::exists(folder / name, ignored); };
  const bool splits = has("dataset_dict.json");
  if (!splits && !(has("state.json") && has("dataset_info.json"))) return;
  throw InputError(
      "{0} is a folder of Arrow files from datasets' save_to_disk; convert it with "
      "datasets.load_from_disk('{0}'){1}.to_json('data.jsonl')",
      folder.empty() ? "." : folder.string(), splits ? "['train']" : "");
}

/// A glob for the kind of file that takes the most room in the folder; empty if it has none.
fs::path suggest_glob(const fs::path& folder) {
  constexpr int kMostEntries = 10'000;
  struct Kind {
    std::uintmax_t bytes = 0;
    bool nested = false;
  };
  std::map<std::string, Kind> kinds;
  std::error_code error;
  fs::recursive_directory_iterator file(folder, fs::directory_options::skip_permission_denied,
                                        error);
  for (int i = 0; i < kMostEntries && file != fs::end(file); ++i, file.increment(error)) {
    const fs::path name = file->path().filename();
    if (name.string().starts_with('.')) {
      file.disable_recursion_pending();
    } else if (file->is_regular_file(error)) {
      const fs::path inner = name.extension() == ".gz" ? name.stem().extension() : "";
      Kind& kind = kinds["*" + inner.string() + name.extension().string()];
      kind.bytes += file->file_size(error);
      kind.nested |= file.depth() > 0;
    }
  }
  if (kinds.empty()) return {};
  const auto& [files, kind] =
      *std::ranges::max_element(kinds, {}, [](const auto& one) { return one.second.bytes; });
  return kind.nested ? folder / "**" / files : folder / files;
}

std::vector<fs::path> expand(const std::string& pattern, DataRules rules) {
  std::error_code error;
  const fs::file_status status = fs::status(pattern, error);
  // A name such as `notes [1].txt` means itself when it exists.
  if (fs::is_regular_file(status)) return {pattern};
  if (fs::is_directory(status)) {
    refuse_datasets_folder(pattern);
    const fs::path glob = suggest_glob(pattern);
    if (glob.empty()) throw InputError("{} is a folder with no files", pattern);
    throw InputError("{} is a folder; name its files with a glob such as '{}'", pattern,
                     glob.string());
  }
  if (fs::exists(status)) {
    throw InputError("{} is a pipe or a device; save the data to a file first", pattern);
  }
  if (pattern.find_first_of("*?[{") == std::string::npos) {
    throw InputError("cannot open {}: {}", pattern, error.message());
  }
  std::vector<fs::path> files = glob_files(pattern, rules);
  if (files.empty()) throw InputError("no file matches {}", pattern);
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

std::vector<fs::path> expand_paths(std::string_view key, const std::vector<std::string>& patterns,
                                   DataRules rules) try {
  std::vector<fs::path> files;
  for (const std::string& pattern : patterns) {
    std::ranges::move(expand(pattern, rules), std::back_inserter(files));
  }
  for (const fs::path& file : files) {
    const fs::path name = file.filename();
    if (name.extension() == ".arrow" || name == "dataset_info.json" ||
        name == "dataset_dict.json") {
      refuse_datasets_folder(file.parent_path());
    }
  }
  return files;
} catch (const InputError& error) {
  throw InputError("{}: {}", key, error.what());
}

std::optional<std::int64_t> training_bytes(const DataSettings& settings) {
  if (settings.train_file.empty()) return std::nullopt;
  try {
    std::uintmax_t bytes = 0;
    for (const fs::path& file : expand_paths("train_file", settings.train_file, settings.rules))
      bytes += fs::file_size(file);
    return bytes;
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
}

}  // namespace lockstep::data

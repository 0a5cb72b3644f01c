#include "config_splits.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>

#include "../io/file_format.h"
#include "lockstep/base/error.h"
#include "lockstep/base/files.h"
#include "lockstep/base/strings.h"

namespace lockstep::data {
namespace {

using Paths = std::vector<std::string>;

/// As fsspec's glob, where `**` stands for any number of folders.
bool matches_glob(const fs::path& glob, const fs::path& path) {
  const std::vector<fs::path> parts(path.begin(), path.end());
  // Whether the glob so far can match exactly the first i parts.
  std::vector<bool> reached(parts.size() + 1);
  reached[0] = true;
  for (const fs::path& wanted : glob) {
    std::vector<bool> next(reached.size());
    for (std::size_t i = 0; i < next.size(); ++i) {
      next[i] = wanted == "**"
                    ? reached[i] || (i > 0 && next[i - 1])
                    : i > 0 && reached[i - 1] &&
                          ::fnmatch(wanted.c_str(), parts[i - 1].c_str(), FNM_NOESCAPE) == 0;
    }
    reached = std::move(next);
  }
  return reached.back();
}

Paths matches_of(const Paths& globs, const fs::path& folder, std::span<const std::string> paths) {
  Paths files;
  for (const std::string& given : globs) {
    const std::string glob = (folder / given).lexically_normal();
    const std::string start = glob.substr(0, glob.find_first_of("*?["));
    const std::size_t before = files.size();
    for (auto path = std::ranges::lower_bound(paths, start);
         path != paths.end() && path->starts_with(start); ++path) {
      if (*path == glob || (!is_about_the_data(*path) && matches_glob(glob, *path)))
        files.push_back(*path);
    }
    // Training on a part of the split would go unnoticed.
    if (files.size() == before && start == glob) files.push_back(glob);
  }
  return files;
}

std::string loader_of(const std::string& file) {
  return is_json(format_of(file)) ? ".json" : content_extension(file);
}

/// A split has one format: the commonest, and of equally common ones the first of these.
void keep_main_format(Paths& files) {
  constexpr std::array kPreferred = {".parquet", ".arrow", ".json", ".csv"};
  std::erase_if(files, [](const std::string& file) {
    return !is_data_file(file) || content_extension(file) == ".md";
  });
  std::map<std::string, std::int64_t> counts;
  for (const std::string& file : files) ++counts[loader_of(file)];
  if (counts.empty()) return;
  const auto precedence = [&](const auto& one) {
    return std::pair(one.second, kPreferred.end() - std::ranges::find(kPreferred, one.first));
  };
  const std::string main = std::ranges::max_element(counts, {}, precedence)->first;
  std::erase_if(files, [&](const std::string& file) { return loader_of(file) != main; });
}

Splits splits_by_names(const fs::path& data_dir, std::span<const std::string> paths) {
  std::string folder = (data_dir / "").lexically_normal();
  if (folder == ".") folder.clear();
  Paths inside;
  for (const std::string& path : paths) {
    if (path.starts_with(folder) && !is_about_the_data(path.substr(folder.size())))
      inside.push_back(path.substr(folder.size()));
  }
  Splits splits = find_named_splits(inside);
  if (splits.empty()) splits["train"] = inside;
  for (auto& [split, files] : splits) {
    for (std::string& file : files) file.insert(0, folder);
  }
  return splits;
}

}  // namespace

Splits splits_of_config(const DatasetConfig& config, std::span<const std::string> paths) {
  Splits splits = config.data_files.empty() ? splits_by_names(config.data_dir, paths) : Splits();
  for (const auto& [split, globs] : config.data_files)
    splits[split] = matches_of(globs, config.data_dir, paths);
  for (auto& [split, files] : splits) keep_main_format(files);
  return splits;
}

void require_all_shards(std::span<const std::string> paths) {
  constexpr std::string_view kOf = "-of-";
  constexpr std::size_t kDigits = 5;
  for (const std::string& path : paths) {
    const std::size_t mark = path.rfind(kOf);
    if (mark == std::string::npos) continue;
    const auto shards = parse_exact<std::size_t>(path.substr(mark + kOf.size(), kDigits));
    if (shards > paths.size())
      throw InputError("the cache has {}, but only {} of its {} shards", path, paths.size(),
                       *shards);
  }
}

}  // namespace lockstep::data

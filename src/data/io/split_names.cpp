#include "split_names.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>

#include "lockstep/base/files.h"

namespace lockstep::data {
namespace {

constexpr auto kSplitKeywords = std::to_array<std::pair<std::string_view, const char*>>({
    {"train", "train"},
    {"training", "train"},
    {"validation", "validation"},
    {"valid", "validation"},
    {"dev", "validation"},
    {"val", "validation"},
    {"test", "test"},
    {"testing", "test"},
    {"eval", "test"},
    {"evaluation", "test"},
});

bool has_keyword(std::string_view text, std::string_view keyword) {
  constexpr std::string_view kSeparators = "/-._ 0123456789";
  while (!text.empty()) {
    const std::size_t end = text.find_first_of(kSeparators);
    if (end == std::string_view::npos) return false;  // That is the extension.
    if (text.substr(0, end) == keyword) return true;
    text.remove_prefix(end + 1);
  }
  return false;
}

template <class Part>
Splits splits_by_keyword(std::span<const std::string> paths, Part part_of) {
  Splits splits;
  for (const std::string& path : paths) {
    const std::string part = part_of(fs::path(path));
    for (const auto& [keyword, split] : kSplitKeywords) {
      if (!has_keyword(part, keyword)) continue;
      std::vector<std::string>& files = splits[split];
      if (files.empty() || files.back() != path) files.push_back(path);
    }
  }
  return splits;
}

Splits sharded_splits(std::span<const std::string> paths) {
  constexpr std::string_view kFolder = "data/";
  constexpr const char* kShard = "data/*-[0-9][0-9][0-9][0-9][0-9]-of-[0-9][0-9][0-9][0-9][0-9]*.*";
  Splits splits;
  for (const std::string& path : paths) {
    if (::fnmatch(kShard, path.c_str(), FNM_PATHNAME) == 0)
      splits[path.substr(kFolder.size(), path.find('-') - kFolder.size())].push_back(path);
  }
  return splits;
}

}  // namespace

bool is_about_the_data(std::string_view path) {
  constexpr std::array kNames = {"README.md", "config.json", "dataset_info.json",
                                 "dataset_infos.json", "dataset_dict.json"};
  const fs::path file(path);
  const auto is_special = [](const fs::path& part) {
    return part.string().starts_with('.') || part.string().starts_with("__");
  };
  return std::ranges::any_of(file.parent_path(), is_special) ||
         file.filename().string().starts_with('.') ||
         std::ranges::count(kNames, file.filename().string()) > 0;
}

Splits find_named_splits(std::span<const std::string> paths) {
  if (Splits splits = sharded_splits(paths); !splits.empty()) return splits;
  Splits by_folder = splits_by_keyword(
      paths, [](const fs::path& path) { return path.parent_path().string() + "/"; });
  if (!by_folder.empty()) return by_folder;
  return splits_by_keyword(paths, [](const fs::path& path) { return path.filename().string(); });
}

}  // namespace lockstep::data

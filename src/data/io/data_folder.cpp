#include "data_folder.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <ranges>

#include "../published/dataset_card.h"
#include "../strings/excerpt.h"
#include "file_format.h"
#include "lockstep/base/error.h"
#include "lockstep/base/strings.h"
#include "wildcards.h"

namespace lockstep::data {
namespace {

using FileNames = std::vector<std::string>;

bool holds(const fs::path& folder, const char* name) {
  std::error_code ignored;
  return fs::exists(folder / name, ignored);
}

/// The names in an index file's list, each of which must be an entry of the same folder.
FileNames read_index(const fs::path& file, const char* list, const char* pointer) try {
  FileNames names;
  for (const auto index = nlohmann::json::parse(read_file(file));
       const auto& item : index.at(list)) {
    const std::string& name = names.emplace_back(item.at(nlohmann::json::json_pointer(pointer)));
    if (name.empty() || name == "." || name == ".." || name.find('/') != std::string::npos)
      throw InputError("{} names {}, which is not in its folder", file.string(), excerpt(name));
  }
  if (names.empty()) throw InputError("{} lists no data", file.string());
  return names;
} catch (const nlohmann::json::exception& error) {
  throw InputError("{} is damaged ({}); save the data set again", file.string(), error.what());
}

FileNames saved_files(const fs::path& folder) {
  return read_index(folder / "state.json", "_data_files", "/filename");
}

bool describes_folder(const fs::path& name) {
  constexpr std::array kNames = {"readme", "license", "licence", "changelog", "notice"};
  return std::ranges::count(kNames, ascii_lower(name.stem().string())) > 0;
}

/// Spark's and Delta Lake's own files.
bool is_bookkeeping(const fs::path& name) {
  return name.filename() == "_SUCCESS" ||
         std::ranges::any_of(name.parent_path(),
                             [](const fs::path& part) { return part.string().starts_with('_'); });
}

/// The records or the texts, whichever take more room: the others are mostly a licence or an index.
FileNames choose_kind(const fs::path& folder, const FileNames& all) {
  FileNames records;
  FileNames texts;
  std::uintmax_t record_bytes = 0;
  std::uintmax_t text_bytes = 0;
  for (const std::string& name : all) {
    if (!is_data_file(name)) continue;
    const bool is_text = format_of(name) == FileFormat::kText;
    (is_text ? texts : records).push_back(name);
    if (!describes_folder(name))
      (is_text ? text_bytes : record_bytes) += fs::file_size(folder / name);
  }
  if (!records.empty() || !texts.empty())
    return records.empty() || text_bytes > record_bytes ? texts : records;
  if (all.empty()) throw InputError("{} is a folder with no data files", folder.string());
  throw InputError(
      "{} is a folder with no file of a known format; to read files as text, name them with a glob "
      "such as '{}'",
      folder.string(), (folder / "**" / ("*" + fs::path(all[0]).extension().string())).string());
}

/// Unlike in `datasets`, each file counts by itself, so that no test file is trained on; and a few
/// notes with "test" or "training" in their names make no splits.
Splits find_plain_splits(const fs::path& folder, const FileNames& all) {
  const FileNames files = choose_kind(folder, all);
  Splits splits;
  FileNames unnamed;
  for (const std::string& file : files) {
    const Splits own = find_named_splits(std::array{ascii_lower(file)});
    (own.empty() ? unnamed : splits[own.begin()->first]).push_back(file);
  }
  const bool are_notes =
      format_of(files[0]) == FileFormat::kText && 2 * unnamed.size() > files.size();
  if (!unnamed.empty()) splits.try_emplace("train", unnamed);
  return splits.size() > 1 && !are_notes ? splits : Splits{{"train", files}};
}

}  // namespace

FileNames list_folder(const fs::path& folder) {
  const std::string prefix = (folder / "").string();
  FileNames names;
  for (const fs::path& file : glob_files(glob_escaped(prefix) + "**", kNewestDataRules))
    names.push_back(file.lexically_relative(prefix).string());
  return names;
}

Splits find_saved_splits(const fs::path& folder) {
  if (holds(folder, "state.json") && holds(folder, "dataset_info.json"))
    return {{"train", saved_files(folder)}};
  Splits splits;
  if (!holds(folder, "dataset_dict.json")) return splits;
  for (const std::string& split : read_index(folder / "dataset_dict.json", "splits", "")) {
    for (const std::string& file : saved_files(folder / split))
      splits[split].push_back(fmt::format("{}/{}", split, file));
  }
  return splits;
}

std::vector<fs::path> files_in_folder(const fs::path& folder, std::string_view split,
                                      Notes& warnings) {
  Splits splits = find_saved_splits(folder);
  FileNames unused;
  if (splits.empty()) {
    if (holds(folder, kCardFile) && has_several_configs(read_file(folder / kCardFile))) {
      throw InputError(
          "{} is a data set with several configs; give it as dataset_name, with "
          "dataset_config_name",
          folder.string());
    }
    unused = list_folder(folder);
    std::erase_if(unused, [](const std::string& name) {
      return is_about_the_data(name) || is_bookkeeping(name);
    });
    splits = find_plain_splits(folder, unused);
  }
  const bool is_unsplit = splits.size() == 1 && !holds(folder, "dataset_dict.json");
  const auto chosen = is_unsplit ? splits.begin() : splits.find(split);
  const FileNames names(std::views::keys(splits).begin(), std::views::keys(splits).end());
  if (chosen == splits.end()) {
    throw InputError(
        "{} has the splits {}, but none is called {}; name the files or the folder of one",
        folder.string(), excerpts(names), split);
  }
  if (splits.size() > 1) {
    warnings.push_back(fmt::format("{} has the splits {}; only '{}' is read here", folder.string(),
                                   excerpts(names), split));
  }
  for (const auto& [name, own] : splits)
    std::erase_if(unused,
                  [&](const std::string& file) { return std::ranges::binary_search(own, file); });
  if (!unused.empty()) {
    warnings.push_back(fmt::format("{}: {} other file(s) are not read: {}", folder.string(),
                                   unused.size(), excerpts(unused)));
  }
  std::vector<fs::path> files(chosen->second.size());
  std::ranges::transform(chosen->second, files.begin(),
                         [&](const std::string& file) { return folder / file; });
  return files;
}

}  // namespace lockstep::data

#include "dataset_card.h"

#include <yaml-cpp/yaml.h>

#include <algorithm>

#include "../strings/excerpt.h"
#include "../strings/unicode.h"
#include "lockstep/base/detail/decoding.h"
#include "lockstep/base/error.h"

namespace lockstep::data {
namespace {

constexpr std::size_t kMostCardMebibytes = 2;
/// YAML's aliases could multiply them.
constexpr std::size_t kMostGlobs = 100'000;

/// Between the two `---` lines that start the card.
std::string front_matter(std::string_view card) {
  card = strip(card.substr(mark_length(card)));
  const std::size_t end = card.find("\n---");
  return card.starts_with("---") && end != std::string_view::npos
             ? std::string(card.substr(3, end - 2))
             : "";
}

/// Null if there are none.
YAML::Node configs_in(const std::string& yaml) {
  if (yaml.size() > kMostCardMebibytes << 20U)
    throw InputError("its card has more than the limit of {} MiB of YAML", kMostCardMebibytes);
  const YAML::Node root = YAML::Load(yaml);
  if (!root.IsMap() || !root["configs"] || root["configs"].IsNull()) return {};
  if (!root["configs"].IsSequence()) throw InputError("`configs` in its card is not a list");
  return root["configs"];
}

std::string name_of(const YAML::Node& config) { return config["config_name"].as<std::string>(); }

/// `files` is a glob, or a list of globs or of splits with their `path`.
Splits read_data_files(const YAML::Node& files) {
  Splits splits;
  std::size_t room = kMostGlobs;
  std::size_t bytes = 0;
  const auto add = [&](const YAML::Node& split, const YAML::Node& glob) {
    const std::string name = split.IsNull() ? "train" : split.as<std::string>();
    bytes += name.size() + splits[name].emplace_back(glob.as<std::string>()).size();
    if (room-- == 0 || bytes > kMostCardMebibytes << 21U)
      throw InputError("its card names too many files; the limit is {}", kMostGlobs);
  };
  if (!files.IsSequence()) add({}, files);
  for (const YAML::Node& item : files) {
    if (!item.IsMap()) {
      add({}, item);
    } else if (!item["path"].IsSequence()) {
      add(item["split"], item["path"]);
    } else {
      for (const YAML::Node& glob : item["path"]) add(item["split"], glob);
    }
  }
  return splits;
}

}  // namespace

DatasetConfig choose_config(const std::string& card, const std::string& yaml,
                            const std::string& name) try {
  const YAML::Node own = configs_in(yaml);
  const YAML::Node configs = own.size() > 0 ? own : configs_in(front_matter(card));
  if (configs.size() == 0) {
    if (name.empty() || name == "default") return {};
    throw InputError("it has no configs, so remove dataset_config_name");
  }
  const auto is_wanted = [&](const YAML::Node& config) {
    if (!name.empty()) return name_of(config) == name;
    return configs.size() == 1 || name_of(config) == "default" || config["default"].as<bool>(false);
  };
  std::vector<std::string> names;
  for (const YAML::Node& config : configs) {
    if (is_wanted(config)) {
      const bool has_files = config["data_files"] && !config["data_files"].IsNull();
      return {
          config["data_dir"] && config["data_dir"].IsScalar() ? config["data_dir"].Scalar() : "",
          has_files ? read_data_files(config["data_files"]) : Splits()};
    }
    constexpr std::size_t kLongestName = 200;
    names.push_back(name_of(config).substr(0, kLongestName));
  }
  throw InputError("{}; set dataset_config_name to one of {}",
                   name.empty() ? "it has no default config" : "it has no config " + excerpt(name),
                   excerpts(names));
} catch (const YAML::Exception& error) {
  throw InputError("the YAML of its card is not valid: {}", excerpt(error.what()));
}

bool has_several_configs(const std::string& card) try {
  return configs_in(front_matter(card)).size() > 1;
} catch (const YAML::Exception&) {
  return false;
}

}  // namespace lockstep::data

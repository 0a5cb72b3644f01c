#include "yaml.h"

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <cctype>

#include <nlohmann/json.hpp>

#include "job_text.h"
#include "lockstep/base/error.h"
#include "lockstep/base/files.h"
#include "lockstep/base/strings.h"
#include "yaml_limits.h"

namespace lockstep {
namespace {

constexpr std::size_t kMaxKeys = 500;
constexpr std::string_view kLayoutAdvice = "each line must be `key: value`, not indented";

std::vector<YAML::Node> load_documents(const std::string& text) {
  check_yaml(text);
  return YAML::LoadAll(text);
}

/// yaml-cpp lets an open quote swallow the rest of a file, unless the file ends in mid-line.
bool ends_inside_quotes(const std::string& text) {
  try {
    check_yaml(text + "\n#");
    return false;
  } catch (const YAML::ParserException& error) {
    return error.msg == YAML::ErrorMsg::EOF_IN_SCALAR;
  }
}

std::string origin_of(const fs::path& path, const YAML::Mark& mark) {
  return fmt::format("{}:{}: ", path.string(), mark.line + 1);
}

std::optional<Words> items_of(const YAML::Node& node) {
  if (!node.IsSequence()) return std::nullopt;
  Words items;
  for (const YAML::Node& item : node) {
    if (!item.IsScalar()) return std::nullopt;
    items.push_back(item.Scalar());
  }
  return items;
}

/// A mapping's entries, but for those that are null. Empty unless all values are scalars.
std::optional<Mapping> entries_of(const YAML::Node& node) {
  if (!node.IsMap()) return std::nullopt;
  Mapping entries;
  for (const auto& entry : node) {
    if (entry.second.IsNull()) continue;
    if (!entry.first.IsScalar() || !entry.second.IsScalar()) return std::nullopt;
    entries[entry.first.Scalar()] = entry.second.Scalar();
  }
  return entries;
}

/// Plain scalars get the types that PyYAML gives them.
nlohmann::ordered_json json_of(const YAML::Node& node, std::size_t& room) {
  using Json = nlohmann::ordered_json;
  // Aliases can make a small file huge, or endless.
  if (room == 0) throw YAML::ParserException(node.Mark(), "the mapping is too large");
  --room;
  if (node.IsNull()) return nullptr;
  if (node.IsScalar()) {
    if (node.Tag() != "?") return node.Scalar();
    if (bool flag = false; node.Scalar().size() > 1 && YAML::convert<bool>::decode(node, flag))
      return flag;
    const Json number = Json::parse(node.Scalar(), nullptr, /*allow_exceptions=*/false);
    return number.is_number() ? number : Json(node.Scalar());
  }
  Json json = node.IsMap() ? Json::object() : Json::array();
  for (const auto& entry : node) {
    if (node.IsMap()) json[entry.first.Scalar()] = json_of(entry.second, room);
    if (!node.IsMap()) json.push_back(json_of(entry, room));
  }
  return json;
}

std::optional<std::string> mapping_as_json(const YAML::Node& node) try {
  std::size_t room = 2000;
  return node.IsMap() ? std::optional(json_of(node, room).dump()) : std::nullopt;
} catch (const std::exception&) {
  return std::nullopt;
}

Setting setting_of(const fs::path& path, const YAML::Node& key, const YAML::Node& value) {
  Setting setting{.name = key.Scalar(), .origin = origin_of(path, key.Mark())};
  if (value.IsScalar()) {
    setting.words = {value.Scalar()};
  } else if (auto items = items_of(value)) {
    setting.words = std::move(*items);
    setting.shape = Setting::Shape::kList;
  } else if (value.size() > 0) {
    setting.shape = Setting::Shape::kNested;
    if (const auto entries = entries_of(value)) setting.words = {yaml_mapping(*entries)};
    setting.json = mapping_as_json(value).value_or("");
  }
  return setting;
}

std::vector<Setting> settings_of(const fs::path& path, const std::string& text) {
  const Words lines = lines_of(text);
  // yaml-cpp takes a last line of one word for a key without a value.
  const auto has_colon = [&](const YAML::Node& key) {
    const auto line = static_cast<std::size_t>(key.Mark().line);
    return line < lines.size() && lines[line].find(':') != std::string::npos;
  };
  std::vector<Setting> settings;
  for (const YAML::Node& document : load_documents(text)) {
    if (document.IsNull()) continue;
    const std::string origin = origin_of(path, document.Mark());
    if (!document.IsMap()) throw InputError("{}this is not a job: {}", origin, kLayoutAdvice);
    if (!settings.empty()) throw InputError("{}a second job starts here; remove the `---`", origin);
    if (document.size() > kMaxKeys) throw InputError("{}too many keys for a job", origin);
    for (const auto& entry : document) {
      if (!entry.first.IsScalar() || !has_colon(entry.first)) {
        throw InputError("{}{}", origin_of(path, entry.first.Mark()), kLayoutAdvice);
      }
      settings.push_back(setting_of(path, entry.first, entry.second));
    }
  }
  if (!settings.empty() && ends_inside_quotes(text)) {
    throw InputError("{} has a quote that is never closed", settings.back().label());
  }
  return settings;
}

std::string double_quoted(const std::string& text) {
  YAML::Emitter emitter;
  emitter << YAML::DoubleQuoted << text;
  return emitter.c_str();
}

bool is_plain_word(const std::string& text) {
  const auto is_safe = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("_-./@").find(static_cast<char>(c)) != std::string_view::npos;
  };
  return text.size() > 1 &&
         (std::isalpha(static_cast<unsigned char>(text[0])) != 0 || text[0] == '/') &&
         std::ranges::all_of(text, is_safe) && !parse_switch(text) && ascii_lower(text) != "null";
}

}  // namespace

std::vector<Setting> read_job_file(const fs::path& path) {
  try {
    return settings_of(path, read_job_text(path));
  } catch (const LimitError& error) {
    throw InputError("{}{}", origin_of(path, error.mark), error.msg);
  } catch (const YAML::Exception& error) {
    throw InputError(
        "{}not valid YAML ({}); {}, and a value with `: `, `#`, brackets, braces or a leading `*` "
        "needs quotes",
        origin_of(path, error.mark), error.msg, kLayoutAdvice);
  }
}

std::optional<Words> parse_yaml_list(const std::string& text) {
  if (!text.starts_with('[') || !text.ends_with(']')) return std::nullopt;
  try {
    const std::vector<YAML::Node> documents = load_documents(text);
    return documents.size() == 1 ? items_of(documents.front()) : std::nullopt;
  } catch (const YAML::Exception&) {
    return std::nullopt;
  }
}

std::optional<Mapping> parse_yaml_mapping(const std::string& text) {
  try {
    const std::vector<YAML::Node> documents = load_documents(text);
    return documents.size() == 1 ? entries_of(documents.front()) : std::nullopt;
  } catch (const YAML::Exception&) {
    return std::nullopt;
  }
}

std::optional<std::string> yaml_mapping_as_json(const std::string& text) try {
  const std::vector<YAML::Node> documents = load_documents(text);
  return documents.size() == 1 ? mapping_as_json(documents.front()) : std::nullopt;
} catch (const YAML::Exception&) {
  return std::nullopt;
}

std::string yaml_mapping(const Mapping& entries) {
  YAML::Emitter emitter;
  emitter << YAML::Flow << entries;
  return emitter.c_str();
}

std::string yaml_string(const std::string& text) {
  return is_plain_word(text) ? text : double_quoted(text);
}

bool yaml_can_hold(const std::string& text) {
  return YAML::Load(double_quoted(text)).Scalar() == text;
}

}  // namespace lockstep

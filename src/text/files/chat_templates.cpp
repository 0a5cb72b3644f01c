#include "chat_templates.h"

#include <nlohmann/json.hpp>

#include "../unicode/unicode.h"
#include "file_limits.h"
#include "lockstep/text/detail/chat_template.h"
#include "model_files.h"

namespace lockstep::text {

namespace fs = std::filesystem;

Spec read_chat_template(const fs::path& folder, const Spec& config) {
  std::map<std::string, std::string> templates;
  if (const fs::path file = folder / "chat_template.jinja"; fs::exists(file))
    templates["default"] = read_text(file, kMaxSettingsBytes);
  if (const fs::path more = folder / "additional_chat_templates"; fs::is_directory(more)) {
    for (const fs::path& file : fs::directory_iterator(more)) {
      if (file.extension() == ".jinja" && is_utf8(file.stem().string()))
        templates[file.stem()] = read_text(file, kMaxSettingsBytes);
    }
  }
  return templates.empty() ? config["chat_template"] : template_spec(templates, folder.string());
}

std::map<std::string, std::string> named_templates(const Spec& spec) {
  if (spec.is_null()) return {};
  if (spec.json().is_string()) return {{"default", spec.text()}};
  std::map<std::string, std::string> templates;
  if (spec.json().is_object()) {
    for (const auto& entry : spec.json().items()) templates[entry.key()] = spec[entry.key()].text();
    return templates;
  }
  for (const Spec& entry : spec.items()) templates[entry["name"].text()] = entry["template"].text();
  return templates;
}

Spec template_spec(const std::map<std::string, std::string>& templates, const std::string& source) {
  nlohmann::json list;
  for (const auto& [name, text] : templates) list.push_back({{"name", name}, {"template", text}});
  const bool is_plain = templates.size() == 1 && templates.contains("default");
  return {is_plain ? list[0]["template"] : list, source};
}

}  // namespace lockstep::text

namespace lockstep {

std::map<std::string, std::string> read_chat_templates(const std::filesystem::path& place) {
  const auto read = [](const std::filesystem::path& file) {
    return text::read_text(file, text::kMaxSettingsBytes);
  };
  const bool is_folder = std::filesystem::is_directory(place);
  if (!is_folder && place.extension() != ".json") return {{"default", read(place)}};
  const std::filesystem::path file = is_folder ? place / "tokenizer_config.json" : place;
  const text::Spec config =
      std::filesystem::exists(file) ? text::Spec::parse(read(file), file.string()) : text::Spec();
  return text::named_templates(is_folder ? text::read_chat_template(place, config)
                                         : config["chat_template"]);
}

}  // namespace lockstep

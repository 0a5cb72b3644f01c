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
  if (spec.is_object()) {
    for (const std::string& name : spec.keys()) templates[name] = spec[name].text();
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
  const bool is_folder = std::filesystem::is_directory(place);
  if (!is_folder && place.extension() != ".json")
    return {{"default", text::read_text(place, text::kMaxSettingsBytes)}};
  const text::Spec config =
      text::read_if_present(is_folder ? place / "tokenizer_config.json" : place);
  return text::named_templates(is_folder ? text::read_chat_template(place, config)
                                         : config["chat_template"]);
}

}  // namespace lockstep

#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "spec.h"

// Chat templates in the format of the key `chat_template`: a string, a list or an object of named
// ones, or null.

namespace lockstep::text {

/// A folder's template files override the key in its `tokenizer_config.json`.
Spec read_chat_template(const std::filesystem::path& folder, const Spec& config);

std::map<std::string, std::string> named_templates(const Spec& spec);
Spec template_spec(const std::map<std::string, std::string>& templates, const std::string& source);

}  // namespace lockstep::text

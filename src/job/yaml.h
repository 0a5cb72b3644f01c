#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "setting.h"

namespace lockstep {

/// The entries of a job file, in order, repeats included.
std::vector<Setting> read_job_file(const std::filesystem::path& path);

/// The items of `[a, "b"]`; empty when the text is anything else.
std::optional<Words> parse_yaml_list(const std::string& text);

/// The text as a scalar that any YAML reader takes for that text, even inside a list.
std::string yaml_string(const std::string& text);

/// False for bytes that are not UTF-8 text.
bool yaml_can_hold(const std::string& text);

}  // namespace lockstep

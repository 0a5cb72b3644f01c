#pragma once

#include <filesystem>
#include <map>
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

/// Formats the text as a YAML scalar, quoted if needed so that any reader parses it back unchanged,
/// even inside a list.
std::string yaml_string(const std::string& text);

/// False for bytes that are not UTF-8 text.
bool yaml_can_hold(const std::string& text);

using Mapping = std::map<std::string, std::string>;

/// Reads `{a: 1, b: x}`, which covers JSON objects too. Empty for any other text.
std::optional<Mapping> parse_yaml_mapping(const std::string& text);
std::string yaml_mapping(const Mapping& entries);
/// Empty unless the text is one mapping.
std::optional<std::string> yaml_mapping_as_json(const std::string& text);

}  // namespace lockstep

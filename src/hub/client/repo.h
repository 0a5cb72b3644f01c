#pragma once

#include <algorithm>
#include <cctype>
#include <string>
#include <string_view>

namespace lockstep {

/// A model or a data set on the Hub.
struct Repo {
  std::string name;
  bool is_dataset = false;

  /// Its place under the endpoint.
  [[nodiscard]] std::string path() const { return is_dataset ? "datasets/" + name : name; }
  [[nodiscard]] const char* revision_key() const {
    return is_dataset ? "dataset_revision" : "model_revision";
  }
};

/// True for a relative path of letters, digits and `_-./` that cannot escape its folder.
inline bool is_plain_path(const std::string& text, std::string_view also_allowed = "") {
  const auto is_allowed = [&](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '-' || c == '.' ||
           c == '/' || also_allowed.find(c) != std::string_view::npos;
  };
  const std::string parts = "/" + text + "/";
  return std::ranges::all_of(text, is_allowed) && parts.find("//") == std::string::npos &&
         parts.find("/.") == std::string::npos;
}

inline bool is_hub_name(const std::string& name) {
  return is_plain_path(name) && std::ranges::count(name, '/') <= 1 &&
         name.find("--") == std::string::npos && !name.ends_with(".json");
}

inline bool is_revision(const std::string& text) { return is_plain_path(text, "+@="); }

}  // namespace lockstep

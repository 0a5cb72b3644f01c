#pragma once

#include <nlohmann/json.hpp>
#include <optional>

#include "lockstep/hub/detail/hub_dataset.h"

namespace lockstep {

/// A commit's files, in the form of huggingface_hub's `trees/<commit>.json`.
class Listing {
 public:
  /// Empty if the file is missing, damaged or of another version.
  static std::optional<Listing> read(const fs::path& file);

  /// Adds a page of the Hub's answer. Throws HubError for anything else.
  void add_page(const std::string& json);

  [[nodiscard]] FileSizes sizes() const;
  [[nodiscard]] std::string to_json() const;

 private:
  nlohmann::json files_ = nlohmann::json::object();
};

}  // namespace lockstep

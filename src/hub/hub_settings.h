#pragma once

#include <chrono>
#include <filesystem>
#include <string>

#include "lockstep/base/environment.h"

namespace lockstep {

/// The `HF_` variables, read as huggingface_hub reads them.
struct HubSettings {
  explicit HubSettings(const Environment& environment);

  /// Without a last slash.
  std::string endpoint;
  std::filesystem::path cache;
  std::string token;
  bool offline;
  std::chrono::seconds lookup_patience;
  std::chrono::seconds download_patience;
};

}  // namespace lockstep

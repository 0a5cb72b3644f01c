#pragma once

#include <chrono>
#include <filesystem>
#include <string>
#include <string_view>

#include "lockstep/base/environment.h"

namespace lockstep {

/// The `HF_` variables, read as huggingface_hub reads them.
struct HubSettings {
  /// Unless it is empty, `given_token` replaces the environment's.
  HubSettings(const Environment& environment, const std::string& given_token,
              bool for_datasets = false);

  /// Without a trailing slash.
  std::string endpoint;
  std::filesystem::path cache;
  std::string token;
  /// Where the token is set, for messages.
  std::string_view token_name;
  bool offline;
  std::chrono::seconds etag_timeout;
  std::chrono::seconds download_timeout;
};

}  // namespace lockstep

#pragma once

#include <filesystem>
#include <string>

#include "lockstep/base/environment.h"
#include "lockstep/base/heartbeat.h"

namespace lockstep {

struct ModelRequest {
  /// A folder or a Hub name.
  std::string name;
  std::string revision = "main";
  /// The job key that gave the name, for messages.
  std::string key = "model_name_or_path";
  bool config = true;
  bool tokenizer = true;
  bool weights = true;
};

/// The local folder with the requested parts: the folder itself, or a snapshot in the Hub cache,
/// downloaded first where needed. Processes that share a cache download each file once.
std::filesystem::path fetch_model(const ModelRequest& request, const Environment& environment,
                                  const Heartbeat& heartbeat);

}  // namespace lockstep

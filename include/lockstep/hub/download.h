#pragma once

#include <filesystem>
#include <string>

#include "lockstep/base/environment.h"
#include "lockstep/base/heartbeat.h"

namespace lockstep {

struct ModelRequest {
  /// A local folder or a Hugging Face Hub repo id.
  std::string name;
  std::string revision = "main";
  /// The job key that gave the name, for messages.
  std::string key = "model_name_or_path";
  bool config = true;
  bool tokenizer = true;
  bool weights = true;
  /// Replaces the environment's token.
  std::string token;
  /// Downloads go here, and not into the environment's cache, which is still read.
  std::filesystem::path cache_dir;
};

/// The local folder with the requested parts: the folder itself, or a snapshot in the Hub cache,
/// downloaded first where needed. Processes that share a cache download each file once.
/// With an `adapter_config.json`, the folder may lack any part but the adapter's own weights.
std::filesystem::path fetch_model(const ModelRequest& request, const Environment& environment,
                                  const Heartbeat& heartbeat);

}  // namespace lockstep

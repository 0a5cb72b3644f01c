#include "lockstep/hub/download.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cctype>
#include <optional>

#include "snapshot.h"
#include "weight_files.h"

namespace lockstep {
namespace {

/// Letters, digits and `_-./`, in parts that cannot lead out of a folder.
bool is_plain_path(const std::string& text, std::string_view also_allowed = "") {
  const auto is_allowed = [&](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '-' || c == '.' ||
           c == '/' || also_allowed.find(c) != std::string_view::npos;
  };
  const std::string parts = "/" + text + "/";
  return std::ranges::all_of(text, is_allowed) && parts.find("//") == std::string::npos &&
         parts.find("/.") == std::string::npos;
}

bool is_hub_name(const std::string& name) {
  return is_plain_path(name) && std::ranges::count(name, '/') <= 1 &&
         name.find("--") == std::string::npos && !name.ends_with(".json");
}

std::optional<fs::path> find_locally(const ModelRequest& request) {
  std::error_code error;
  const fs::file_status status = fs::status(request.name, error);
  const bool config_alone = !request.tokenizer && !request.weights;
  if (fs::is_directory(status)) return request.name;
  if (fs::exists(status)) {
    if (config_alone && request.name.ends_with(".json")) return request.name;
    throw InputError("{}: {} is a file; give the folder that holds it", request.key, request.name);
  }
  if (is_hub_name(request.name)) return std::nullopt;
  throw InputError(
      "{}: cannot open {} ({}), and it is not a Hub name such as distilbert/distilgpt2",
      request.key, request.name, error.message());
}

/// The weight file or the shard that is missing; empty when all are there.
std::string obtain_weights(Snapshot& snapshot) {
  for (const std::string_view name : kWeightFiles) {
    if (!snapshot.obtain(std::string(name))) continue;
    if (!is_shard_index(name)) return "";
    for (const auto& [tensor, shard] : read_shard_index(snapshot.folder() / name)) {
      if (!snapshot.obtain(shard)) return shard;
    }
    return "";
  }
  return "model.safetensors or pytorch_model.bin";
}

bool obtain_tokenizer(Snapshot& snapshot) {
  // The settings come first, so that a cache with a vocabulary never lacks them.
  for (const char* file : {"tokenizer_config.json", "special_tokens_map.json", "added_tokens.json",
                           "chat_template.jinja"}) {
    snapshot.obtain(file);
  }
  return snapshot.obtain("tokenizer.json") ||
         (snapshot.obtain("vocab.json") && snapshot.obtain("merges.txt")) ||
         snapshot.obtain("vocab.txt") ||
         // Not read, but the tokenizer's loader says how to convert it.
         snapshot.obtain("tokenizer.model");
}

/// Gets the files that the request needs, and names the first that is missing, if any.
std::string obtain_parts(const ModelRequest& request, Snapshot& snapshot) {
  // It also tells which family a tokenizer belongs to.
  if (!snapshot.obtain("config.json") && request.config) return "config.json";
  if (request.config) {
    snapshot.obtain("generation_config.json");
    snapshot.obtain("config_sentence_transformers.json");
  }
  if (request.tokenizer && !obtain_tokenizer(snapshot)) {
    return "tokenizer.json, vocab.json with merges.txt, or vocab.txt";
  }
  return request.weights ? obtain_weights(snapshot) : "";
}

fs::path fetch_online(const ModelRequest& request, const HubCache& cache, HubClient hub, bool retry,
                      const Heartbeat& heartbeat) {
  Snapshot snapshot(cache, request.revision, hub, retry, heartbeat);
  const std::string missing = obtain_parts(request, snapshot);
  if (snapshot.commit().empty()) throw HubError("the Hub has no such model; check the spelling");
  if (!missing.empty()) throw HubError("it has no {}", missing);
  // Last, so that an update which breaks off leaves the older snapshot in use.
  cache.record_commit(request.revision, snapshot.commit(), heartbeat);
  return snapshot.folder();
}

fs::path fetch_from_hub(const ModelRequest& request, const Environment& environment,
                        const Heartbeat& heartbeat) {
  const HubSettings settings(environment);
  const HubCache cache(settings.cache, request.name);
  Snapshot cached(cache, request.revision);
  const std::string missing = obtain_parts(request, cached);
  if (settings.offline) {
    if (missing.empty()) return cached.folder();
    throw HubError("HF_HUB_OFFLINE is set, and the cache in {} lacks its {}",
                   settings.cache.string(), missing);
  }
  try {
    return fetch_online(request, cache, HubClient(request.name, environment, heartbeat),
                        /*retry=*/!missing.empty(), heartbeat);
  } catch (const HubError& error) {
    if (!missing.empty()) throw;
    spdlog::warn("using the cached {}, which may be out of date: {}", request.name, error.what());
    return cached.folder();
  }
}

}  // namespace

fs::path fetch_model(const ModelRequest& request, const Environment& environment,
                     const Heartbeat& heartbeat) {
  if (const auto path = find_locally(request)) return *path;
  if (!is_plain_path(request.revision, "+@=")) {
    throw InputError("model_revision must be a branch, tag or commit, not '{}'", request.revision);
  }
  try {
    return fetch_from_hub(request, environment, heartbeat);
  } catch (const HubError& error) {
    throw InputError("{}: {} is not a folder here, and cannot be fetched as a Hub model: {}",
                     request.key, request.name, error.what());
  }
}

}  // namespace lockstep

#include "lockstep/hub/download.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "cache/snapshot.h"
#include "lockstep/base/detail/sentencepiece_files.h"
#include "lockstep/hub/detail/weight_files.h"

namespace lockstep {
namespace {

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

constexpr const char* kAnyWeights = "model.safetensors or pytorch_model.bin";

/// Fetches the weights. Returns the name of a missing file or shard; empty when none is missing.
std::string obtain_weights(Snapshot& snapshot) {
  for (const std::string_view name : kWeightFiles) {
    if (!snapshot.obtain(std::string(name))) continue;
    if (!is_shard_index(name)) return "";
    for (const auto& [tensor, shard] : read_shard_index(snapshot.folder() / name)) {
      if (!snapshot.obtain(shard)) return shard;
    }
    return "";
  }
  return kAnyWeights;
}

bool obtain_tokenizer(Snapshot& snapshot) {
  // Fetch these first, so that a cached vocabulary always has them beside it.
  for (const char* file : {"tokenizer_config.json", "special_tokens_map.json", "added_tokens.json",
                           "chat_template.jinja"}) {
    snapshot.obtain(file);
  }
  bool has_sentencepiece = false;
  for (const char* file : kSentencePieceFiles) has_sentencepiece |= snapshot.obtain(file);
  return snapshot.obtain("tokenizer.json") ||
         (snapshot.obtain("vocab.json") && snapshot.obtain("merges.txt")) ||
         snapshot.obtain("vocab.txt") ||
         // Not enough by itself, but the tokenizer's loader explains how to convert it.
         has_sentencepiece;
}

/// An adapter's repository may leave any other part to its base model. Offline, a part that was
/// never fetched would look like such a one, so the adapter's own weights come last.
std::string obtain_adapter(const ModelRequest& request, Snapshot& snapshot) {
  obtain_tokenizer(snapshot);
  if (!request.weights) return "";
  if (std::string missing = obtain_weights(snapshot); !missing.empty() && missing != kAnyWeights) {
    return missing;
  }
  const bool found =
      snapshot.obtain("adapter_model.safetensors") || snapshot.obtain("adapter_model.bin");
  return found ? "" : "adapter_model.safetensors or adapter_model.bin";
}

/// Gets the files that the request needs, and names the first that is missing, if any.
std::string obtain_parts(const ModelRequest& request, Snapshot& snapshot) {
  // Always fetch config.json: it also identifies the tokenizer's class.
  const bool has_config = snapshot.obtain("config.json");
  const bool is_adapter = snapshot.obtain("adapter_config.json");
  if (request.config && !has_config && !is_adapter) return "config.json";
  if (request.config || is_adapter) {
    snapshot.obtain("generation_config.json");
    snapshot.obtain("config_sentence_transformers.json");
  }
  if (is_adapter) return obtain_adapter(request, snapshot);
  if (request.tokenizer && !obtain_tokenizer(snapshot)) {
    return "tokenizer.json, vocab.json with merges.txt, or vocab.txt";
  }
  return request.weights ? obtain_weights(snapshot) : "";
}

struct CachedModel {
  fs::path folder;
  /// Empty when the folder has all that was requested.
  std::string missing;
};

CachedModel find_cached(const ModelRequest& request, const std::vector<HubCache>& caches) {
  const std::string commit = cached_commit(caches, request.revision);
  CachedModel found;
  for (const HubCache& cache : caches) {
    Snapshot snapshot(cache, commit);
    std::string missing = obtain_parts(request, snapshot);
    if (missing.empty()) return {snapshot.folder(), ""};
    if (found.missing.empty() || found.missing == "config.json") found.missing = std::move(missing);
  }
  return found;
}

fs::path fetch_online(const ModelRequest& request, const std::vector<HubCache>& caches,
                      HubClient hub, bool retry, const Heartbeat& heartbeat) {
  Snapshot snapshot(caches, request.revision, hub, retry, heartbeat);
  const std::string missing = obtain_parts(request, snapshot);
  if (snapshot.commit().empty()) throw HubError("the Hub has no such model; check the spelling");
  if (!missing.empty()) throw HubError("it has no {}", missing);
  // Update the ref last, so that an interrupted download leaves the older snapshot in use.
  caches.front().record_commit(request.revision, snapshot.commit(), heartbeat);
  caches.front().remove_abandoned_downloads();
  return snapshot.folder();
}

fs::path fetch_from_hub(const ModelRequest& request, const Environment& environment,
                        const Heartbeat& heartbeat) {
  const HubSettings settings(environment, request.token);
  const std::vector<HubCache> caches = caches_of({request.name}, request.cache_dir, settings.cache);
  const CachedModel cached = find_cached(request, caches);
  if (settings.offline) {
    if (cached.missing.empty()) return cached.folder;
    throw HubError("HF_HUB_OFFLINE is set, and the cache in {}{} lacks its {}",
                   request.cache_dir.empty() ? "" : request.cache_dir.string() + " and ",
                   settings.cache.string(), cached.missing);
  }
  try {
    return fetch_online(request, caches,
                        HubClient({request.name}, settings, environment, heartbeat),
                        /*retry=*/!cached.missing.empty(), heartbeat);
  } catch (const Error& error) {  // Not only the Hub's: the cache may be read-only, or full.
    if (!cached.missing.empty()) throw;
    spdlog::warn("using the cached {}, which may be out of date: {}", request.name, error.what());
    return cached.folder;
  }
}

}  // namespace

fs::path fetch_model(const ModelRequest& request, const Environment& environment,
                     const Heartbeat& heartbeat) {
  if (const auto path = find_locally(request)) return *path;
  if (!is_revision(request.revision)) {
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

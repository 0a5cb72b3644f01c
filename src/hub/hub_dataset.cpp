#include "lockstep/hub/detail/hub_dataset.h"

#include <spdlog/spdlog.h>

#include "cache/listing.h"
#include "cache/snapshot.h"

namespace lockstep {

struct HubDataset::State {
  std::string revision;
  Heartbeat heartbeat;
  std::vector<HubCache> caches;
  /// Unset when only the caches are used, for the reason in `why_offline`.
  std::optional<HubClient> hub;
  std::string why_offline;
  std::string commit;
  FileSizes files;
  bool listed = false;

  bool read_cached_listing() {
    for (const HubCache& cache : caches) {
      if (const std::optional<Listing> listing = Listing::read(cache.listing(commit))) {
        files = listing->sizes();
        return listed = true;
      }
    }
    return false;
  }

  /// As `datasets` does, it asks for the card, whose answer names the commit even if there is none.
  std::string find_commit(bool retry) {
    std::string found = hub->look_up(revision, "README.md", retry).commit;
    if (!found.empty()) return found;
    const auto about = parse_answer(hub->describe(revision));
    if (about.contains("sha") && about["sha"].is_string()) found = about["sha"];
    if (!is_commit(found)) throw HubError("the Hub has no such data set; check the spelling");
    return found;
  }

  void list_online(bool retry) {
    commit = find_commit(retry);
    if (read_cached_listing()) return;
    Listing listing;
    hub->list_files(commit, [&](const std::string& page) { listing.add_page(page); });
    caches.front().record_listing(commit, listing.to_json(), heartbeat);
    files = listing.sizes();
    listed = true;
  }

  /// `load_dataset` caches files, but no listing.
  void list_snapshots() {
    for (const HubCache& cache : caches) {
      const fs::path folder = cache.snapshot(commit);
      std::error_code missing;
      for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder, missing)) {
        if (entry.is_regular_file(missing))
          files[entry.path().lexically_relative(folder)] =
              static_cast<std::int64_t>(entry.file_size());
      }
    }
  }
};

HubDataset::HubDataset(const DatasetRequest& request, const Environment& environment,
                       const Heartbeat& heartbeat) {
  if (!is_hub_name(request.name))
    throw InputError("it is not a Hub name such as Salesforce/wikitext");
  if (!is_revision(request.revision))
    throw InputError("dataset_revision must be a branch, tag or commit, not '{}'",
                     request.revision);
  const Repo repo{request.name, /*is_dataset=*/true};
  const HubSettings settings(environment, request.token, /*for_datasets=*/true);
  state_ = std::make_unique<State>(
      State{request.revision, heartbeat, caches_of(repo, request.cache_dir, settings.cache)});
  State& state = *state_;
  const std::string cached = cached_commit(state.caches, request.revision);
  const bool is_cached =
      !cached.empty() && std::ranges::any_of(state.caches, [&](const HubCache& cache) {
        return fs::exists(cache.snapshot(cached));
      });
  state.why_offline = "HF_HUB_OFFLINE or HF_DATASETS_OFFLINE is set";
  if (!settings.offline) {
    try {
      state.hub.emplace(repo, settings, environment, heartbeat);
      state.list_online(/*retry=*/!is_cached);
      return;
    } catch (const HubError& error) {
      if (!is_cached) throw;
      spdlog::warn("using the cached {}, which may be out of date: {}", request.name, error.what());
      state.hub.reset();
      state.why_offline = error.what();
    }
  }
  if (!is_cached)
    throw HubError("{}, and it is not in the cache in {}", state.why_offline,
                   settings.cache.string());
  state.commit = cached;
  if (!state.read_cached_listing()) state.list_snapshots();
}

HubDataset::~HubDataset() = default;

const std::string& HubDataset::commit() const { return state_->commit; }
const FileSizes& HubDataset::files() const { return state_->files; }
bool HubDataset::is_listed() const { return state_->listed; }

fs::path HubDataset::fetch(const std::string& file) {
  State& state = *state_;
  for (const HubCache& cache : state.caches) {
    if (cache.has(state.commit, file)) return cache.snapshot(state.commit) / file;
  }
  if (!state.hub) throw HubError("{}, and the cache lacks its {}", state.why_offline, file);
  Snapshot snapshot(state.caches, state.commit, *state.hub, /*retry=*/true, state.heartbeat);
  if (!snapshot.obtain(file)) throw HubError("the Hub lists {}, but does not serve it", file);
  return snapshot.folder() / file;
}

void HubDataset::keep() {
  if (!state_->hub) return;
  state_->caches.front().record_commit(state_->revision, state_->commit, state_->heartbeat);
  state_->caches.front().remove_abandoned_downloads();
}

}  // namespace lockstep

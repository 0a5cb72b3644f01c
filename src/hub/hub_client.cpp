#include "hub_client.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cctype>
#include <thread>

#include "checksum.h"
#include "hub_cache.h"
#include "lockstep/base/strings.h"

namespace lockstep {
namespace {

using namespace std::chrono_literals;

constexpr int kMaxFailures = 5;
constexpr int kMaxRedirects = 10;

std::string cause_of(const HttpResponse& response) {
  return response.failure.empty() ? fmt::format("HTTP {}", response.status) : response.failure;
}

/// Empty when there is none that is safe as a file name.
std::string etag_of(const HttpResponse& response) {
  std::string etag = response.header("x-linked-etag");
  if (etag.empty()) etag = response.header("etag");
  if (etag.starts_with("W/")) etag.erase(0, 2);
  std::erase(etag, '"');
  const auto is_safe = [](unsigned char c) { return std::isalnum(c) != 0 || c == '-'; };
  return etag.size() <= 128 && std::ranges::all_of(etag, is_safe) ? etag : "";
}

/// Mirrors answer 404 without the Hub's error code.
bool says_no_such_file(const HttpResponse& response) {
  const std::string code = response.header("x-error-code");
  return response.status == 404 && (code.empty() || code == "EntryNotFound");
}

}  // namespace

HubClient::HubClient(std::string model, const Environment& environment, Heartbeat heartbeat)
    : model_(std::move(model)),
      settings_(environment),
      heartbeat_(std::move(heartbeat)),
      http_(environment, heartbeat_) {
  if (origin_of(settings_.endpoint).empty()) {
    throw HubError("HF_ENDPOINT must be a URL such as https://huggingface.co, not '{}'",
                   settings_.endpoint);
  }
}

std::string HubClient::url_of(const std::string& revision, const std::string& file) const {
  return fmt::format("{}/{}/resolve/{}/{}", settings_.endpoint, model_, url_encoded(revision),
                     url_encoded(file));
}

HubError HubClient::refusal(const HttpResponse& response, const std::string& revision) const {
  const std::string code = response.header("x-error-code");
  const char* token_advice = settings_.token.empty() ? "set HF_TOKEN to an access token"
                                                     : "check that your HF_TOKEN may read it";
  if (code == "GatedRepo") {
    return HubError("it is gated; accept its terms at {}/{} and {}", settings_.endpoint, model_,
                    token_advice);
  }
  if (code == "RevisionNotFound") {
    return HubError("it has no revision '{}'; check model_revision", revision);
  }
  if (response.status == 401 || response.status == 403 || response.status == 404) {
    return HubError("{} does not offer it (HTTP {}); check the spelling, or if it is private, {}",
                    settings_.endpoint, response.status, token_advice);
  }
  if (response.status == 429) {
    return HubError("{} is limiting requests (HTTP 429); try again later{}", settings_.endpoint,
                    settings_.token.empty() ? ", or set HF_TOKEN for a higher limit" : "");
  }
  return HubError("{} cannot be reached ({})", settings_.endpoint, cause_of(response));
}

HttpResponse HubClient::follow(HttpRequest request) {
  const auto is_hub = [&](const std::string& url) {
    return origin_of(url) == origin_of(settings_.endpoint);
  };
  for (int redirects = 0; redirects <= kMaxRedirects; ++redirects) {
    request.bearer_token = is_hub(request.url) ? settings_.token : "";
    HttpResponse response = http_.send(request);
    // The redirect to the storage server is what describes the file.
    const bool describes_file =
        !request.on_body && response.headers.contains("x-repo-commit") &&
        (response.headers.contains("x-linked-etag") || !is_hub(response.location));
    if (response.location.empty() || describes_file) return response;
    request.url = response.location;
  }
  return {.failure = "too many redirects"};
}

void HubClient::wait_to_retry(const HttpResponse& response, int failures) const {
  std::chrono::milliseconds delay = 125ms * (1U << static_cast<unsigned>(failures));
  if (const auto seconds = parse_exact<std::uint64_t>(response.header("retry-after"))) {
    delay = std::chrono::seconds(std::min<std::uint64_t>(*seconds, 300));
  }
  spdlog::warn("{}: {}; trying again in {:.1f} s", model_, cause_of(response),
               std::chrono::duration<double>(delay).count());
  for (constexpr auto kTick = 125ms; delay > 0ms; delay -= kTick) {
    std::this_thread::sleep_for(kTick);
    heartbeat_();
  }
}

RemoteFile HubClient::look_up(const std::string& revision, const std::string& file, bool retry) {
  const HttpRequest request{.url = url_of(revision, file), .patience = settings_.lookup_patience};
  HttpResponse response = follow(request);
  for (int failures = 1; retry && response.transient && failures < kMaxFailures; ++failures) {
    wait_to_retry(response, failures);
    response = follow(request);
  }
  RemoteFile remote{.name = file, .commit = response.header("x-repo-commit")};
  if (!is_commit(remote.commit)) remote.commit.clear();
  if (says_no_such_file(response)) return remote;
  if (!response.failure.empty() || response.status >= 400) throw refusal(response, revision);

  remote.etag = etag_of(response);
  if (remote.commit.empty() || remote.etag.empty()) {
    throw HubError("{} does not answer like a Hub; check HF_ENDPOINT and the proxy settings",
                   settings_.endpoint);
  }
  remote.size = parse_exact<std::uint64_t>(response.header("x-linked-size"));
  if (!remote.size && response.status == 200) {
    remote.size = parse_exact<std::uint64_t>(response.header("content-length"));
  }
  return remote;
}

void HubClient::receive(const RemoteFile& file, PartialFile& partial) {
  std::uint64_t furthest = partial.size();
  for (int failures = 0; partial.size() != file.size;) {
    bool started = false;
    const auto on_body = [&](long status, std::string_view bytes) {
      // 200 rather than 206: the server ignores the range and starts over.
      if (!std::exchange(started, true) && status == 200) partial.clear();
      partial.append(bytes);
    };
    HttpResponse response = follow({.url = url_of(file.commit, file.name),
                                    .patience = settings_.download_patience,
                                    .offset = partial.size(),
                                    .on_body = on_body});
    if (response.failure.empty() && (response.status == 200 || response.status == 206)) {
      if (partial.size() == file.size.value_or(partial.size())) return;
      response = {.failure = "the connection closed early", .transient = true};
    }
    if (!response.transient) throw refusal(response, file.commit);
    // A poor line may break any number of times, as long as each try gets further.
    failures = partial.size() > furthest ? 0 : failures + 1;
    furthest = std::max(furthest, partial.size());
    if (failures == kMaxFailures) {
      throw HubError("the download of {} keeps breaking off ({}); the same command resumes it",
                     file.name, cause_of(response));
    }
    wait_to_retry(response, failures);
  }
}

void HubClient::download(const RemoteFile& file, const fs::path& destination) {
  const fs::path incomplete = destination.string() + ".incomplete";
  // The second try is from the first byte, in case an earlier run left a damaged start.
  for (int attempt = 0; attempt < 2; ++attempt) {
    PartialFile partial(incomplete, fmt::format("{}/{}", model_, file.name), file.size);
    receive(file, partial);
    if (matches_etag(incomplete, file.etag, heartbeat_)) {
      partial.sync();
      return rename_durably(incomplete, destination);
    }
    spdlog::warn("{}/{} does not match its checksum and is discarded", model_, file.name);
    fs::remove(incomplete);
  }
  throw HubError("{} arrived twice with a wrong checksum; a proxy or mirror may be altering it",
                 file.name);
}

}  // namespace lockstep

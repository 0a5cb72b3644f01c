#include "hub_client.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cctype>
#include <thread>

#include "../cache/checksum.h"
#include "../cache/hub_cache.h"
#include "lockstep/base/strings.h"

namespace lockstep {
namespace {

using namespace std::chrono_literals;

constexpr int kMaxFailures = 5;
constexpr int kMaxRedirects = 10;
/// In seconds: the length of the Hub's rate limit window.
constexpr std::uint64_t kLongestWait = 300;

/// The response's ETag; empty if it is missing or not safe as a file name.
std::string etag_of(const HttpResponse& response) {
  std::string etag = response.header("x-linked-etag");
  if (etag.empty()) etag = response.header("etag");
  if (etag.starts_with("W/")) etag.erase(0, 2);
  std::erase(etag, '"');
  const auto is_safe = [](unsigned char c) { return std::isalnum(c) != 0 || c == '-'; };
  return etag.size() <= 128 && std::ranges::all_of(etag, is_safe) ? etag : "";
}

/// Mirrors answer 404 without the Hub's error code.
bool is_file_not_found(const HttpResponse& response) {
  const std::string code = response.header("x-error-code");
  return response.status == 404 && (code.empty() || code == "EntryNotFound");
}

/// From `Link: <URL>; rel="next"`. Empty on the last page.
std::string next_page(const HttpResponse& response) {
  const std::string links = response.header("link");
  const std::size_t next = std::min(links.find(R"(rel="next")"), links.find("rel=next"));
  const std::size_t open = links.rfind('<', next);
  if (next == std::string::npos || open == std::string::npos) return "";
  return links.substr(open + 1, links.find('>', open) - open - 1);
}

/// From `RateLimit: "resolvers";r=0;t=8`, where no request remains for 8 seconds.
std::optional<std::uint64_t> seconds_to_reset(const HttpResponse& response) {
  constexpr std::string_view kUsedUp = ";r=0;t=";
  std::string limits = response.header("ratelimit");
  std::erase(limits, ' ');
  const std::size_t start = limits.find(kUsedUp);
  if (response.status != 429 || start == std::string::npos) return std::nullopt;
  const std::string_view rest = std::string_view(limits).substr(start + kUsedUp.size());
  return parse_exact<std::uint64_t>(rest.substr(0, rest.find_first_of(";,")));
}

}  // namespace

HubClient::HubClient(Repo repo, HubSettings settings, const Environment& environment,
                     Heartbeat heartbeat)
    : repo_(std::move(repo)),
      settings_(std::move(settings)),
      heartbeat_(std::move(heartbeat)),
      http_(environment, heartbeat_) {
  if (origin_of(settings_.endpoint).empty()) {
    throw HubError("HF_ENDPOINT must be a URL such as https://huggingface.co, not '{}'",
                   settings_.endpoint);
  }
}

std::string HubClient::url_of(const std::string& revision, const std::string& file) const {
  return fmt::format("{}/{}/resolve/{}/{}", settings_.endpoint, repo_.path(), url_encoded(revision),
                     url_encoded_path(file));
}

HubError HubClient::error_for(const HttpResponse& response, const std::string& revision) const {
  const std::string code = response.header("x-error-code");
  const std::string token_advice =
      settings_.token.empty() ? "set HF_TOKEN to an access token"
                              : fmt::format("check that your {} may read it", settings_.token_name);
  if (code == "GatedRepo") {
    return HubError("it is gated; accept its terms at {}/{} and {}", settings_.endpoint,
                    repo_.path(), token_advice);
  }
  if (code == "RevisionNotFound") {
    return HubError("it has no revision '{}'; check {}", revision, repo_.revision_key());
  }
  if (response.status == 401 || response.status == 403 || response.status == 404) {
    return HubError(
        "not found or not accessible on {} (HTTP {}); check the spelling, or if it is private, {}",
        settings_.endpoint, response.status, token_advice);
  }
  if (response.status == 429) {
    return HubError("{} is limiting requests (HTTP 429); try again later{}", settings_.endpoint,
                    settings_.token.empty() ? ", or set HF_TOKEN for a higher limit" : "");
  }
  return HubError("{} cannot be reached ({})", settings_.endpoint, response.cause());
}

HttpResponse HubClient::send_with_redirects(HttpRequest request) {
  const auto is_hub = [&](const std::string& url) {
    return origin_of(url) == origin_of(settings_.endpoint);
  };
  for (int redirects = 0; redirects <= kMaxRedirects; ++redirects) {
    request.bearer_token = is_hub(request.url) ? settings_.token : "";
    HttpResponse response = http_.send(request);
    // The redirect to the CDN carries the file's metadata, so a HEAD request stops there.
    const bool describes_file =
        request.is_head() && response.headers.contains("x-repo-commit") &&
        (response.headers.contains("x-linked-etag") || !is_hub(response.location));
    if (response.location.empty() || describes_file) return response;
    request.url = response.location;
  }
  return {.failure = "too many redirects"};
}

void HubClient::wait_to_retry(const HttpResponse& response, int failures) const {
  std::chrono::milliseconds delay = 125ms * (1U << static_cast<unsigned>(failures));
  if (const auto reset = seconds_to_reset(response)) {
    delay = std::chrono::seconds(std::min(*reset, kLongestWait)) + 1s;  // The Hub rounds it.
  } else if (const auto seconds = parse_exact<std::uint64_t>(response.header("retry-after"))) {
    delay = std::chrono::seconds(std::min(*seconds, kLongestWait));
  }
  spdlog::warn("{}: {}; trying again in {:.1f} s", repo_.name, response.cause(),
               std::chrono::duration<double>(delay).count());
  for (constexpr auto kTick = 125ms; delay > 0ms; delay -= kTick) {
    std::this_thread::sleep_for(kTick);
    heartbeat_();
  }
}

HttpResponse HubClient::send_with_retries(const HttpRequest& request, bool retry) {
  HttpResponse response = send_with_redirects(request);
  for (int failures = 1; retry && response.transient && failures < kMaxFailures; ++failures) {
    wait_to_retry(response, failures);
    response = send_with_redirects(request);
  }
  return response;
}

HttpResponse HubClient::ask_api(const std::string& url, const std::string& revision) {
  HttpResponse response = send_with_retries(
      {.url = url, .timeout = settings_.download_timeout, .keeps_body = true}, /*retry=*/true);
  if (!response.failure.empty() || response.status != 200) throw error_for(response, revision);
  return response;
}

std::string HubClient::describe(const std::string& revision) {
  return ask_api(fmt::format("{}/api/{}/revision/{}", settings_.endpoint, repo_.path(),
                             url_encoded(revision)),
                 revision)
      .body;
}

void HubClient::list_files(const std::string& commit,
                           const std::function<void(const std::string&)>& on_page) {
  constexpr int kMaxPages = 1000;
  std::string url = fmt::format("{}/api/{}/tree/{}?recursive=true&expand=false", settings_.endpoint,
                                repo_.path(), commit);
  for (int pages = 0; !url.empty(); ++pages) {
    if (pages == kMaxPages) throw HubError("its list of files has over {} pages", kMaxPages);
    const HttpResponse response = ask_api(url, commit);
    on_page(response.body);
    url = next_page(response);
  }
}

RemoteFile HubClient::look_up(const std::string& revision, const std::string& file, bool retry) {
  const HttpResponse response =
      send_with_retries({.url = url_of(revision, file), .timeout = settings_.etag_timeout}, retry);
  RemoteFile remote{.name = file, .commit = response.header("x-repo-commit")};
  if (!is_commit(remote.commit)) remote.commit.clear();
  if (is_file_not_found(response)) return remote;
  if (!response.failure.empty() || response.status >= 400) throw error_for(response, revision);

  remote.etag = etag_of(response);
  if (remote.commit.empty() || remote.etag.empty()) {
    throw HubError(
        "{} did not respond like a Hugging Face Hub; check HF_ENDPOINT and the proxy settings",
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
    HttpResponse response = send_with_redirects({.url = url_of(file.commit, file.name),
                                                 .timeout = settings_.download_timeout,
                                                 .offset = partial.size(),
                                                 .on_body = on_body});
    if (response.failure.empty() && (response.status == 200 || response.status == 206)) {
      if (partial.size() == file.size.value_or(partial.size())) return;
      response = {.failure = "the connection closed early", .transient = true};
    }
    if (!response.transient) throw error_for(response, file.commit);
    // A flaky connection may drop any number of times, as long as each attempt makes progress.
    failures = partial.size() > furthest ? 0 : failures + 1;
    furthest = std::max(furthest, partial.size());
    if (failures == kMaxFailures) {
      throw HubError("the download of {} keeps failing ({}); rerun the command to resume it",
                     file.name, response.cause());
    }
    wait_to_retry(response, failures);
  }
}

void HubClient::download(const RemoteFile& file, const fs::path& incomplete) {
  // The second attempt restarts from byte 0, in case an earlier run left a corrupt partial file.
  for (int attempt = 0; attempt < 2; ++attempt) {
    PartialFile partial(incomplete, fmt::format("{}/{}", repo_.name, file.name), file.size);
    receive(file, partial);
    if (matches_etag(incomplete, file.etag, heartbeat_)) return partial.sync();
    spdlog::warn("{}/{} does not match its checksum and is discarded", repo_.name, file.name);
    fs::remove(incomplete);
  }
  throw HubError("{} arrived twice with a wrong checksum; a proxy or mirror may be altering it",
                 file.name);
}

}  // namespace lockstep

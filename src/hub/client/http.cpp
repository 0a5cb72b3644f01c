#include "lockstep/hub/detail/http.h"

#include <curl/curl.h>

#include <array>
#include <cctype>
#include <exception>
#include <nlohmann/json.hpp>

#include "lockstep/base/detail/variables.h"
#include "lockstep/base/error.h"
#include "lockstep/base/strings.h"

namespace lockstep {
namespace {

using Clock = std::chrono::steady_clock;
using CurlText = std::unique_ptr<char, decltype(&curl_free)>;

/// What libcurl's callbacks share during one request.
struct Transfer {
  CURL* handle;
  const HttpRequest& request;
  const Heartbeat& heartbeat;
  Clock::time_point last_byte = Clock::now();
  std::exception_ptr error;
  std::string body;

  /// Exceptions must not unwind through libcurl, so this stores one to rethrow later and returns
  /// false.
  template <class Work>
  bool guarded(Work work) noexcept {
    try {
      work();
    } catch (...) {
      error = std::current_exception();
    }
    return !error;
  }
};

long status_of(CURL* handle) {
  long status = 0;
  curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &status);
  return status;
}

std::size_t on_bytes(char* bytes, std::size_t /*one*/, std::size_t count, void* context) {
  auto& transfer = *static_cast<Transfer*>(context);
  if (transfer.request.keeps_body) {
    constexpr std::size_t kLongestBody = std::size_t{64} << 20U;
    transfer.last_byte = Clock::now();
    const bool kept = transfer.guarded([&] { transfer.body.append(bytes, count); });
    return kept && transfer.body.size() <= kLongestBody ? count : 0;
  }
  const long status = status_of(transfer.handle);
  if (status != 200 && status != 206) return count;
  const bool taken = transfer.guarded([&] { transfer.request.on_body(status, {bytes, count}); });
  transfer.last_byte = Clock::now();
  return taken ? count : 0;
}

/// libcurl calls this at least once a second, even on a silent connection.
int on_progress(void* context, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
  auto& transfer = *static_cast<Transfer*>(context);
  const bool stalled = Clock::now() - transfer.last_byte > transfer.request.timeout;
  return transfer.guarded([&] { transfer.heartbeat(); }) && !stalled ? 0 : 1;
}

void set_network(CURL* handle, const std::string& url, const Environment& environment) {
  const auto proxy =
      url.starts_with("https:")
          ? first_set(environment, {"https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"})
          : first_set(environment, {"http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"});
  const auto direct = first_set(environment, {"no_proxy", "NO_PROXY"});
  curl_easy_setopt(handle, CURLOPT_PROXY, proxy.value_or("").c_str());
  curl_easy_setopt(handle, CURLOPT_NOPROXY, direct.value_or("").c_str());
  if (const auto file =
          first_set(environment, {"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"})) {
    curl_easy_setopt(handle, CURLOPT_CAINFO, file->c_str());
  }
  if (const auto folder = first_set(environment, {"SSL_CERT_DIR"})) {
    curl_easy_setopt(handle, CURLOPT_CAPATH, folder->c_str());
  }
}

void set_request(CURL* handle, Transfer& transfer) {
  const HttpRequest& request = transfer.request;
  curl_easy_setopt(handle, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(handle, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(handle, CURLOPT_USERAGENT, "lockstep");
  curl_easy_setopt(handle, CURLOPT_ACCEPT_ENCODING, "identity");
  curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(handle, CURLOPT_NOBODY, request.is_head() ? 1L : 0L);
  // Otherwise giving up would wait for a name lookup that hangs.
  curl_easy_setopt(handle, CURLOPT_QUICK_EXIT, 1L);
  curl_easy_setopt(handle, CURLOPT_BUFFERSIZE, 256L * 1024);
  curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, on_bytes);
  curl_easy_setopt(handle, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(handle, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(handle, CURLOPT_XFERINFOFUNCTION, on_progress);
  curl_easy_setopt(handle, CURLOPT_XFERINFODATA, &transfer);
  if (request.offset > 0) {
    curl_easy_setopt(handle, CURLOPT_RANGE, fmt::format("{}-", request.offset).c_str());
  }
  if (!request.json.empty()) curl_easy_setopt(handle, CURLOPT_POSTFIELDS, request.json.c_str());
}

void set_credentials(CURL* handle, const HttpRequest& request) {
  if (!request.server_certificates.empty())
    curl_easy_setopt(handle, CURLOPT_CAINFO, request.server_certificates.c_str());
  if (!request.client_certificate.empty()) {
    curl_easy_setopt(handle, CURLOPT_SSLCERT, request.client_certificate.c_str());
    curl_easy_setopt(handle, CURLOPT_KEYPASSWD,
                     "");  // Or OpenSSL would wait for one on the terminal.
  }
  if (!request.verifies_server) {
    curl_easy_setopt(handle, CURLOPT_SSL_VERIFYPEER, 0L);
    curl_easy_setopt(handle, CURLOPT_SSL_VERIFYHOST, 0L);
  }
  if (!request.user.empty()) {
    curl_easy_setopt(handle, CURLOPT_USERNAME, request.user.c_str());
    curl_easy_setopt(handle, CURLOPT_PASSWORD, request.password.c_str());
  } else if (!request.bearer_token.empty()) {
    curl_easy_setopt(handle, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(handle, CURLOPT_XOAUTH2_BEARER, request.bearer_token.c_str());
  }
}

auto header_list(const HttpRequest& request) {
  curl_slist* list = nullptr;
  if (!request.json.empty()) list = curl_slist_append(list, "Content-Type: application/json");
  for (const std::string& header : request.headers) list = curl_slist_append(list, header.c_str());
  return std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)>(list, curl_slist_free_all);
}

HttpResponse response_of(CURL* handle) {
  HttpResponse response{.status = status_of(handle)};
  curl_header* header = nullptr;
  while ((header = curl_easy_nextheader(handle, CURLH_HEADER, -1, header)) != nullptr) {
    response.headers[ascii_lower(header->name)] = header->value;
  }
  const char* location = nullptr;
  curl_easy_getinfo(handle, CURLINFO_REDIRECT_URL, &location);
  if (location != nullptr) response.location = location;
  response.transient = response.status == 408 || response.status == 429 || response.status >= 500;
  return response;
}

}  // namespace

std::string HttpResponse::cause() const {
  return failure.empty() ? fmt::format("HTTP {}", status) : failure;
}

std::string HttpResponse::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

HttpClient::HttpClient(Environment environment, Heartbeat heartbeat)
    : environment_(std::move(environment)),
      heartbeat_(std::move(heartbeat)),
      handle_(curl_easy_init(), curl_easy_cleanup) {
  if (!handle_) throw Error("cannot start libcurl");
}

HttpResponse HttpClient::send(const HttpRequest& request) {
  CURL* handle = handle_.get();
  Transfer transfer{handle, request, heartbeat_};
  std::array<char, CURL_ERROR_SIZE> detail{};
  set_network(handle, request.url, environment_);
  set_request(handle, transfer);
  set_credentials(handle, request);
  const auto headers = header_list(request);
  curl_easy_setopt(handle, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, detail.data());
  const CURLcode code = curl_easy_perform(handle);
  HttpResponse response = response_of(handle);
  response.body = std::move(transfer.body);
  curl_easy_reset(handle);  // Drops pointers to locals, but keeps the connection alive.
  if (transfer.error) std::rethrow_exception(transfer.error);
  if (code == CURLE_OK) return response;

  response.failure = detail[0] != '\0' ? detail.data() : curl_easy_strerror(code);
  response.transient = code != CURLE_UNSUPPORTED_PROTOCOL && code != CURLE_URL_MALFORMAT;
  if (code == CURLE_ABORTED_BY_CALLBACK) {
    response.failure = fmt::format("nothing arrived for {} s", request.timeout.count());
  } else if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE) {
    response.failure += "; set SSL_CERT_FILE to the CA certificates to trust";
    response.transient = false;
  }
  return response;
}

nlohmann::json parse_answer(const std::string& body) {
  constexpr int kDeepest = 32;
  const auto is_kept = [](int depth, auto /*event*/, const auto& /*value*/) {
    return depth < kDeepest;
  };
  return nlohmann::json::parse(body, is_kept, /*allow_exceptions=*/false);
}

std::string origin_of(const std::string& url) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parsed(curl_url(), curl_url_cleanup);
  if (curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK) return "";
  const auto part = [&](CURLUPart which) {
    char* text = nullptr;
    curl_url_get(parsed.get(), which, &text, CURLU_DEFAULT_PORT);
    const CurlText owner(text, curl_free);
    return std::string(text != nullptr ? text : "");
  };
  return fmt::format("{}://{}:{}", part(CURLUPART_SCHEME), part(CURLUPART_HOST),
                     part(CURLUPART_PORT));
}

std::string url_encoded(std::string_view text) {
  const CurlText encoded(curl_easy_escape(nullptr, std::string(text).c_str(), 0), curl_free);
  if (!encoded) throw std::bad_alloc();
  return encoded.get();
}

std::string url_encoded_path(std::string_view path) {
  const std::size_t slash = path.find('/');
  if (slash == std::string_view::npos) return url_encoded(path);
  return url_encoded(path.substr(0, slash)) + "/" + url_encoded_path(path.substr(slash + 1));
}

}  // namespace lockstep

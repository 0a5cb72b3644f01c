#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/base/environment.h"
#include "lockstep/base/heartbeat.h"

namespace lockstep {

struct HttpRequest {
  std::string url;
  std::string bearer_token;
  /// The read timeout: give up after this long without a byte.
  std::chrono::seconds timeout{};
  /// Requests the body from this byte on, with a Range header.
  std::uint64_t offset = 0;
  /// Receives the body of a 200 or 206 response, chunk by chunk.
  std::function<void(long status, std::string_view bytes)> on_body;
  /// Puts the body of any response into HttpResponse::body. With neither, the method is HEAD.
  bool keeps_body = false;
  /// If it is set, the method is POST.
  std::string json;
  /// Each as `Name: value`.
  std::vector<std::string> headers;
  /// For basic authentication.
  std::string user, password;
  /// PEM files. `server_certificates` replace the environment's.
  std::string server_certificates, client_certificate;
  bool verifies_server = true;

  [[nodiscard]] bool is_head() const { return !on_body && !keeps_body; }
};

struct HttpResponse {
  long status = 0;
  /// By lower-case name.
  std::map<std::string, std::string> headers;
  /// Where a redirect points, as an absolute URL.
  std::string location;
  /// Why the request did not complete; empty when it did.
  std::string failure;
  /// Whether a retry may succeed.
  bool transient = false;
  std::string body;

  /// `failure`, or else the status.
  [[nodiscard]] std::string cause() const;
  /// Empty when absent.
  [[nodiscard]] std::string header(const std::string& name) const;
};

/// Sends HTTP requests, using the environment's proxy and CA certificates. Does not follow
/// redirects.
class HttpClient {
 public:
  HttpClient(Environment environment, Heartbeat heartbeat);

  HttpResponse send(const HttpRequest& request);

 private:
  Environment environment_;
  Heartbeat heartbeat_;
  std::unique_ptr<void, void (*)(void*)> handle_;
};

/// A server's answer; discarded if it is not JSON. What is nested deeper than any API's answer is
/// dropped, as copying it could overflow the stack.
nlohmann::json parse_answer(const std::string& body);

/// "scheme://host:port", or nothing for text that is not a URL.
std::string origin_of(const std::string& url);

std::string url_encoded(std::string_view text);
/// The same, but slashes stay.
std::string url_encoded_path(std::string_view path);

}  // namespace lockstep

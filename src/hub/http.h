#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "lockstep/base/environment.h"
#include "lockstep/base/heartbeat.h"

namespace lockstep {

struct HttpRequest {
  std::string url;
  std::string bearer_token;
  /// Give up after this long without a byte.
  std::chrono::seconds patience{};
  /// Asks for the body from this byte on.
  std::uint64_t offset = 0;
  /// Takes the body of a 200 or 206 response, piece by piece. Without it the method is HEAD.
  std::function<void(long status, std::string_view bytes)> on_body;
};

struct HttpResponse {
  long status = 0;
  /// By lower-case name.
  std::map<std::string, std::string> headers;
  /// Where a redirect points, as a whole URL.
  std::string location;
  /// Why the exchange did not finish; empty when it did.
  std::string failure;
  /// Whether the same request may well succeed later.
  bool transient = false;

  /// Empty when absent.
  [[nodiscard]] std::string header(const std::string& name) const;
};

/// Single HTTP exchanges through the environment's proxy and certificates. Follows no redirect.
class HttpClient {
 public:
  HttpClient(Environment environment, Heartbeat heartbeat);

  HttpResponse send(const HttpRequest& request);

 private:
  Environment environment_;
  Heartbeat heartbeat_;
  std::unique_ptr<void, void (*)(void*)> handle_;
};

/// "scheme://host:port", or nothing for text that is not a URL.
std::string origin_of(const std::string& url);

std::string url_encoded(std::string_view text);

}  // namespace lockstep

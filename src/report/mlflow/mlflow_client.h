#pragma once

#include <atomic>
#include <nlohmann/json.hpp>
#include <optional>

#include "lockstep/base/error.h"
#include "lockstep/hub/detail/http.h"

namespace lockstep {

/// The server finds the request invalid, so sending it again would not help.
class MlflowRefusal : public Error {
 public:
  using Error::Error;
};

/// MLflow's REST API, with the server and the credentials of the `MLFLOW_` variables. Throws Error.
class MlflowClient {
 public:
  using Json = nlohmann::json;
  using Clock = std::chrono::steady_clock;

  /// A request ends early if `heartbeat` throws.
  MlflowClient(const Environment& environment, Heartbeat heartbeat);

  /// Without any credentials that the URI holds.
  [[nodiscard]] std::string server() const { return origin_of(api_); }
  /// Any thread may ask.
  [[nodiscard]] Clock::time_point last_answer() const { return last_answer_; }
  Json post(std::string_view method, const Json& body);
  /// Empty if there is no such thing.
  std::optional<Json> get(std::string_view method, std::string_view key, std::string_view value);

 private:
  HttpResponse send(std::string_view target, std::string body);

  std::string api_;
  HttpRequest request_;
  HttpClient http_;
  std::atomic<Clock::time_point> last_answer_;
};

}  // namespace lockstep

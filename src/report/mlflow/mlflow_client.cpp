#include "mlflow_client.h"

#include <algorithm>

#include "lockstep/base/detail/variables.h"
#include "lockstep/base/error.h"
#include "lockstep/base/strings.h"

namespace lockstep {
namespace {

std::string api_url(const Environment& environment) {
  std::string uri = first_set(environment, {"MLFLOW_TRACKING_URI"}).value_or("");
  if ((!uri.starts_with("http://") && !uri.starts_with("https://")) || origin_of(uri).empty())
    throw Error("set MLFLOW_TRACKING_URI to the http or https address of an MLflow server");
  while (uri.ends_with('/')) uri.pop_back();
  return uri + "/api/2.0/mlflow/";
}

HttpRequest request_from(const Environment& environment) {
  constexpr std::int64_t kDefaultSeconds = 120;
  const auto value = [&](std::string_view name) { return environment.get(name).value_or(""); };
  const std::string insecure = ascii_lower(value("MLFLOW_TRACKING_INSECURE_TLS"));
  HttpRequest request{
      .bearer_token = value("MLFLOW_TRACKING_TOKEN"),
      .timeout = std::chrono::seconds(std::clamp<std::int64_t>(
          environment.get_integer("MLFLOW_HTTP_REQUEST_TIMEOUT").value_or(kDefaultSeconds), 1,
          INT32_MAX)),
      .keeps_body = true,
      .password = value("MLFLOW_TRACKING_PASSWORD"),
      .server_certificates = value("MLFLOW_TRACKING_SERVER_CERT_PATH"),
      .client_certificate = value("MLFLOW_TRACKING_CLIENT_CERT_PATH"),
      .verifies_server = insecure != "true" && insecure != "1"};
  if (!request.password.empty()) request.user = value("MLFLOW_TRACKING_USERNAME");
  if (const auto workspace = first_set(environment, {"MLFLOW_WORKSPACE"}))
    request.headers.push_back("X-MLFLOW-WORKSPACE: " + *workspace);
  return request;
}

nlohmann::json answer_of(const HttpResponse& response) {
  constexpr std::size_t kLongestMessage = 200;
  auto answer = parse_answer(response.body);
  if (response.failure.empty() && response.status == 200) {
    if (answer.is_object()) return answer;
    throw Error("its answer is not MLflow's");
  }
  if (!answer.contains("message") || !answer["message"].is_string())
    throw Error("{}", response.cause());
  const std::string cause =
      fmt::format("{}: {:?}", response.cause(),
                  answer["message"].get<std::string>().substr(0, kLongestMessage));
  if (response.status == 400) throw MlflowRefusal("{}", cause);
  throw Error("{}", cause);
}

}  // namespace

MlflowClient::MlflowClient(const Environment& environment, Heartbeat heartbeat)
    : api_(api_url(environment)),
      request_(request_from(environment)),
      http_(environment, std::move(heartbeat)) {}

HttpResponse MlflowClient::send(std::string_view target, std::string body) {
  request_.url = api_ + std::string(target);
  request_.json = std::move(body);
  HttpResponse response = http_.send(request_);
  if (response.failure.empty()) last_answer_ = Clock::now();
  return response;
}

MlflowClient::Json MlflowClient::post(std::string_view method, const Json& body) {
  return answer_of(send(method, body.dump(-1, ' ', false, Json::error_handler_t::replace)));
}

std::optional<MlflowClient::Json> MlflowClient::get(std::string_view method, std::string_view key,
                                                    std::string_view value) {
  const HttpResponse response = send(fmt::format("{}?{}={}", method, key, url_encoded(value)), "");
  if (response.status == 404 && response.body.find("RESOURCE_DOES_NOT_EXIST") != std::string::npos)
    return std::nullopt;
  return answer_of(response);
}

}  // namespace lockstep

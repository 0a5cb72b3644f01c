#include "mlflow_run.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cctype>

#include "lockstep/base/detail/json_integer.h"
#include "lockstep/base/detail/variables.h"
#include "lockstep/base/error.h"

namespace lockstep {
namespace {

using nlohmann::json;

constexpr const char* kRunIdTag = "lockstep.run_id";
// MLflow's limits.
constexpr std::size_t kMetricsPerBatch = 1000;
constexpr std::size_t kSettingsPerBatch = 100;
constexpr std::size_t kLongestSetting = 6000;

std::int64_t unix_milliseconds() {
  using std::chrono::milliseconds;
  return std::chrono::duration_cast<milliseconds>(
             std::chrono::system_clock::now().time_since_epoch())
      .count();
}

json key_and_value(const std::string& key, const std::string& value) {
  return {{"key", key}, {"value", value}};
}

std::map<std::string, std::string> by_key(const json& data, const char* list) {
  std::map<std::string, std::string> values;
  for (const json& item : data.value(list, json::array()))
    values[item.at("key")] = item.value("value", "");
  return values;
}

std::string find_experiment(MlflowClient& client, const Environment& environment) {
  const auto name = first_set(environment, {"MLFLOW_EXPERIMENT_NAME"});
  if (!name) return first_set(environment, {"MLFLOW_EXPERIMENT_ID"}).value_or("0");
  if (const auto found = client.get("experiments/get-by-name", "experiment_name", *name))
    return found->at("experiment").at("experiment_id");
  return client.post("experiments/create", {{"name", *name}}).at("experiment_id");
}

/// By a tag, so that a run is found even if the answer to its creation was lost.
json find_or_create_run(MlflowClient& client, const TrackedRun& run,
                        const Environment& environment) {
  if (const auto given = first_set(environment, {"MLFLOW_RUN_ID"})) {
    if (const auto found = client.get("runs/get", "run_id", *given)) return found->at("run");
    throw Error("it has no run {}; check MLFLOW_RUN_ID", *given);
  }
  const std::string experiment = find_experiment(client, environment);
  const json found =
      client.post("runs/search", {{"experiment_ids", json::array({experiment})},
                                  {"filter", fmt::format("tags.`{}` = '{}'", kRunIdTag, run.id)},
                                  {"max_results", 1}});
  if (found.contains("runs") && !found["runs"].empty()) return found["runs"].at(0);
  return client
      .post("runs/create", {{"experiment_id", experiment},
                            {"run_name", run.name},
                            {"start_time", unix_milliseconds()},
                            {"tags", json::array({key_and_value(kRunIdTag, run.id)})}})
      .at("run");
}

json tags_of(const Environment& environment) {
  json tags = json::array();
  const std::string text = first_set(environment, {"MLFLOW_TAGS"}).value_or("{}");
  const json given = json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!given.is_object()) {
    spdlog::warn("MLFLOW_TAGS is ignored: it is not a JSON object");
    return tags;
  }
  for (const auto& [key, value] : given.items())
    tags.push_back(key_and_value(key, value.is_string() ? value.get<std::string>() : value.dump()));
  return tags;
}

}  // namespace

MlflowRun::MlflowRun(MlflowClient& client, const TrackedRun& run, const Environment& environment)
    : client_(&client) {
  const json found = find_or_create_run(client, run, environment);
  run_id_ = found.at("info").at("run_id");
  experiment_id_ = found.at("info").at("experiment_id");
  const json data = found.value("data", json::object());
  // The metrics of a run that MLFLOW_RUN_ID names may be another job's.
  if (by_key(data, "tags")[kRunIdTag] == run.id) {
    for (const json& latest : data.value("metrics", json::array())) {
      const json step = latest.value("step", json(0));  // Protobuf's JSON may quote an int64.
      last_steps_[latest.at("key")] =
          step.is_string() ? std::stoll(step.get<std::string>()) : json_integer(step);
    }
    was_finished_ = run.is_finished && found["info"].value("status", "") == "FINISHED";
  } else {
    client.post("runs/set-tag", {{"run_id", run_id_}, {"key", kRunIdTag}, {"value", run.id}});
  }
  if (was_finished_) return;
  if (found["info"].value("status", "") != "RUNNING")
    client.post("runs/update", {{"run_id", run_id_}, {"status", "RUNNING"}});
  send_settings(run, data, tags_of(environment));
}

void MlflowRun::send_settings(const TrackedRun& run, const Json& data, Json tags) {
  const auto stored = by_key(data, "params");
  Json params = Json::array();
  for (const auto& [key, whole] : run.settings) {
    const std::string value = whole.substr(0, kLongestSetting);
    const auto found = stored.find(key);
    if (found == stored.end() && !value.empty()) params.push_back(key_and_value(key, value));
    // MLflow refuses to change a parameter.
    if (found != stored.end() && found->second != value && !run.is_finished)
      tags.push_back(key_and_value("resumed." + key, value));
  }
  for (const auto& [kind, list] : {std::pair{"params", &params}, {"tags", &tags}}) {
    for (std::size_t first = 0; first < list->size(); first += kSettingsPerBatch) {
      const auto begin = list->begin() + static_cast<std::ptrdiff_t>(first);
      const auto count =
          static_cast<std::ptrdiff_t>(std::min(kSettingsPerBatch, list->size() - first));
      try {
        client_->post("runs/log-batch",
                      {{"run_id", run_id_}, {kind, Json::array_t(begin, begin + count)}});
      } catch (const MlflowRefusal& refusal) {
        spdlog::warn("MLflow refuses the run's {}: {}", kind, refusal.what());
      }
    }
  }
}

std::string MlflowRun::link() const {
  return fmt::format("{}/#/experiments/{}/runs/{}", client_->server(), url_encoded(experiment_id_),
                     url_encoded(run_id_));
}

void MlflowRun::queue(std::string name, std::int64_t step, const Json& value) {
  // As Trainer does: MLflow refuses the `@` of ndcg@10.
  std::ranges::replace_if(
      name,
      [](unsigned char c) { return std::isalnum(c) == 0 && c != '/' && c != '.' && c != '-'; },
      '_');
  const auto [last, is_new] = last_steps_.try_emplace(name, step);
  if (!is_new && step <= last->second) return;
  last->second = step;
  queued_.push_back({{"key", name},
                     {"value", value.is_null() ? Json("NaN") : value},
                     {"timestamp", unix_milliseconds()},
                     {"step", step}});
}

bool MlflowRun::has_full_batch() const { return queued_.size() >= kMetricsPerBatch; }

// The server drops a value that it has with the same step and time, so a repeat is harmless.
bool MlflowRun::send_batch() {
  if (queued_.empty()) return false;
  const auto end =
      queued_.begin() + static_cast<std::ptrdiff_t>(std::min(queued_.size(), kMetricsPerBatch));
  client_->post("runs/log-batch",
                {{"run_id", run_id_}, {"metrics", Json::array_t(queued_.begin(), end)}});
  queued_.erase(queued_.begin(), end);
  return true;
}

void MlflowRun::end(std::string_view status) {
  if (was_finished_) return;
  client_->post("runs/update",
                {{"run_id", run_id_}, {"status", status}, {"end_time", unix_milliseconds()}});
}

}  // namespace lockstep

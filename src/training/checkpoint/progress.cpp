#include "lockstep/training/progress.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "lockstep/base/detail/json_integer.h"

namespace lockstep {
namespace {

using nlohmann::json;

json write_evaluated(const std::optional<Evaluated>& evaluated) {
  if (!evaluated) return nullptr;
  return {{"step", evaluated->step},
          {"metrics", evaluated->metrics},
          {"checksum", evaluated->checksum}};
}

/// JSON has null for NaN.
double read_metric(const json& value) { return value.is_null() ? NAN : value.get<double>(); }

std::optional<Evaluated> read_evaluated(const json& values) {
  if (values.is_null()) return std::nullopt;
  Evaluated evaluated{json_integer(values.at("step")), {}, values.at("checksum")};
  for (const auto& item : values.at("metrics").items()) {
    evaluated.metrics[item.key()] = read_metric(item.value());
  }
  return evaluated;
}

/// Calls `visit(name, member)` for each plain member.
template <class AnyProgress, class Visit>
void for_each_number(AnyProgress& progress, const Visit& visit) {
  visit("step", progress.step);
  visit("examples_seen", progress.examples_seen);
  visit("tokens_seen", progress.tokens_seen);
  visit("skipped_steps", progress.skipped_steps);
  visit("failures_in_a_row", progress.failures_in_a_row);
  visit("training_seconds", progress.training_seconds);
  visit("unlogged_loss", progress.unlogged_loss);
  visit("unlogged_steps", progress.unlogged_steps);
  visit("evaluations_since_best", progress.evaluations_since_best);
  visit("weight_checks", progress.weight_checks);
}

}  // namespace

void to_json(nlohmann::json& json, const Progress& progress) {
  json = {{"latest", write_evaluated(progress.latest)}, {"best", write_evaluated(progress.best)}};
  for_each_number(progress, [&](const char* name, auto value) { json[name] = value; });
  if (!progress.scheduler_metrics.empty()) json["scheduler_metrics"] = progress.scheduler_metrics;
  if (!progress.unlogged_figures.empty()) json["unlogged_figures"] = progress.unlogged_figures;
  if (!progress.base_scores.empty()) {
    json["base_scores"] = progress.base_scores;
    json["base_test_data"] = progress.base_test_data;
  }
  if (progress.carried_learning_rate)
    json["carried_learning_rate"] = *progress.carried_learning_rate;
}

void from_json(const nlohmann::json& json, Progress& progress) {
  progress.latest = read_evaluated(json.at("latest"));
  progress.best = read_evaluated(json.at("best"));
  for_each_number(progress, [&]<class Number>(const char* name, Number& value) {
    if constexpr (std::is_integral_v<Number>) {
      value = json_integer<Number>(json.at(name));
    } else {
      json.at(name).get_to(value);
    }
  });
  progress.scheduler_metrics.clear();
  for (const auto& metric : json.value("scheduler_metrics", nlohmann::json()))
    progress.scheduler_metrics.push_back(read_metric(metric));
  progress.unlogged_figures = json.value("unlogged_figures", std::map<std::string, double>());
  progress.base_scores.clear();
  const nlohmann::json base_scores = json.value("base_scores", nlohmann::json::object());
  for (const auto& [name, value] : base_scores.items())
    progress.base_scores[name] = read_metric(value);
  progress.base_test_data = json.value("base_test_data", "");
  progress.carried_learning_rate.reset();
  if (json.contains("carried_learning_rate"))
    progress.carried_learning_rate = json["carried_learning_rate"];
}

}  // namespace lockstep

#include "lockstep/training/progress.h"

#include <fmt/ranges.h>

#include <cmath>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <vector>

#include "lockstep/job/command_line.h"

namespace lockstep {
namespace {

using nlohmann::json;

json write_evaluated(const std::optional<Evaluated>& evaluated) {
  if (!evaluated) return nullptr;
  return {{"step", evaluated->step},
          {"metrics", evaluated->metrics},
          {"checksum", evaluated->checksum}};
}

std::optional<Evaluated> read_evaluated(const json& values) {
  if (values.is_null()) return std::nullopt;
  Evaluated evaluated{values.at("step"), {}, values.at("checksum")};
  for (const auto& item : values.at("metrics").items()) {
    evaluated.metrics[item.key()] = item.value().is_null() ? NAN : item.value().get<double>();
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

/// A path that is spelled another way, or data that has moved, does not make another job.
bool names_the_same_files(const std::string& key, const Identity& stored, const Identity& job) {
  if (stored.data.contains(key) && job.data.contains(key))
    return stored.data.at(key) == job.data.at(key);
  std::error_code missing;
  return (key == "model_name_or_path" || key == "config_name" || key == "tokenizer_name") &&
         std::filesystem::equivalent(stored.keys.at(key), job.keys.at(key), missing);
}

}  // namespace

void to_json(nlohmann::json& json, const Progress& progress) {
  json = {{"latest", write_evaluated(progress.latest)}, {"best", write_evaluated(progress.best)}};
  for_each_number(progress, [&](const char* name, auto value) { json[name] = value; });
}

void from_json(const nlohmann::json& json, Progress& progress) {
  progress.latest = read_evaluated(json.at("latest"));
  progress.best = read_evaluated(json.at("best"));
  for_each_number(progress, [&](const char* name, auto& value) { json.at(name).get_to(value); });
}

void to_json(nlohmann::json& json, const Identity& identity) {
  json = {{"keys", identity.keys},
          {"data", identity.data},
          {"global_batch_size", identity.global_batch_size}};
}

void from_json(const nlohmann::json& json, Identity& identity) {
  json.at("keys").get_to(identity.keys);
  json.at("data").get_to(identity.data);
  json.at("global_batch_size").get_to(identity.global_batch_size);
}

std::string differing_keys(const Identity& stored, const Identity& job) {
  std::vector<std::string> differences;
  const auto compare = [&](const std::string& key, const std::string& there,
                           const std::string& here) {
    if (there == here) return;
    differences.push_back(fmt::format("{} ({} there, {} here)", key,
                                      there.empty() ? "unset" : there,
                                      here.empty() ? "unset" : here));
  };
  // A key that an earlier release lacked had its default there.
  for (const auto& [key, fallback] : result_keys(Job())) {
    if (!stored.keys.contains(key)) {
      compare(key, fallback, job.keys.at(key));
    } else if (!names_the_same_files(key, stored, job)) {
      compare(key, stored.keys.at(key), job.keys.at(key));
    }
  }
  if (job.global_batch_size != 0) {
    compare("global_batch_size", std::to_string(stored.global_batch_size),
            std::to_string(job.global_batch_size));
  }
  return fmt::to_string(fmt::join(differences, ", "));
}

std::string differing_data(const Identity& stored, const Identity& job) {
  std::vector<std::string> keys;
  for (const auto& [key, fingerprint] : stored.data) {
    if (job.data.contains(key) && job.data.at(key) != fingerprint) keys.push_back(key);
  }
  return fmt::to_string(fmt::join(keys, " and "));
}

}  // namespace lockstep

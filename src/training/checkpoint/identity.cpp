#include "lockstep/training/identity.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <vector>

#include "lockstep/base/detail/json_integer.h"
#include "lockstep/base/error.h"
#include "lockstep/base/rounding.h"
#include "lockstep/job/command_line.h"
#include "lockstep/optim/schedule.h"

namespace lockstep {
namespace {

/// A path that is spelled another way, or data that has moved, does not make another job.
bool names_the_same_files(const std::string& key, const Identity& stored, const Identity& job) {
  if (stored.data.contains(key) && job.data.contains(key))
    return stored.data.at(key) == job.data.at(key);
  std::error_code missing;
  return (key == "model_name_or_path" || key == "config_name" || key == "tokenizer_name" ||
          key == "chat_template") &&
         std::filesystem::equivalent(stored.keys.at(key), job.keys.at(key), missing);
}

}  // namespace

void to_json(nlohmann::json& json, const Identity& identity) {
  json = {{"keys", identity.keys},
          {"data", identity.data},
          {"global_batch_size", identity.global_batch_size},
          {"data_rules", identity.data_rules}};
  if (!identity.template_date.empty()) json["template_date"] = identity.template_date;
}

void from_json(const nlohmann::json& json, Identity& identity) {
  json.at("keys").get_to(identity.keys);
  // These throw for a record that lacks what every release has stored.
  for (const char* key : {"bf16", "train_file", "validation_file", "max_steps", "num_train_epochs"})
    static_cast<void>(json.at("keys").at(key));
  static_cast<void>(with_length_of(identity, {}));
  json.at("data").get_to(identity.data);
  identity.global_batch_size = json_integer(json.at("global_batch_size"));
  identity.template_date = json.value("template_date", "");
  identity.data_rules = json.contains("data_rules") ? json_integer<DataRules>(json["data_rules"])
                                                    : DataRules::kVersion1;
  if (identity.data_rules > kNewestDataRules) {
    throw InputError(
        "the run in output_dir or resume_from_checkpoint has data_rules {}, and this release knows "
        "up to {}: resume it with the release that wrote it, or a later one",
        fmt::underlying(identity.data_rules), fmt::underlying(kNewestDataRules));
  }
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

ScheduleSettings with_length_of(const Identity& stored, ScheduleSettings settings) {
  settings.num_train_epochs = nlohmann::json::parse(stored.keys.at("num_train_epochs"));
  settings.max_steps.reset();
  if (const std::string& steps = stored.keys.at("max_steps"); !steps.empty())
    settings.max_steps = json_integer(nlohmann::json::parse(steps));
  return settings;
}

bool extends(const Identity& stored, const Identity& job) {
  Identity as_long = job;
  for (const char* key : {"num_train_epochs", "max_steps"}) as_long.keys[key] = stored.keys.at(key);
  if (as_long.keys == job.keys || !differing_keys(stored, as_long).empty()) return false;
  if (job.examples == 0) return true;  // It may, and only the data can tell.
  const std::int64_t steps_per_epoch =
      divide_up(job.examples, std::max<std::int64_t>(1, stored.global_batch_size));
  return Schedule(with_length_of(job, {}), steps_per_epoch).steps() >
         Schedule(with_length_of(stored, {}), steps_per_epoch).steps();
}

std::string differing_data(const Identity& stored, const Identity& job) {
  std::vector<std::string> keys;
  for (const auto& [key, fingerprint] : stored.data) {
    if (job.data.contains(key) && job.data.at(key) != fingerprint) keys.push_back(key);
  }
  return fmt::to_string(fmt::join(keys, " and "));
}

}  // namespace lockstep

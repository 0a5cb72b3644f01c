#pragma once

#include <cstdint>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <string>

#include "lockstep/job/job.h"

namespace lockstep {

/// What makes two runs the same run.
struct Identity {
  /// The keys that affect the result.
  std::map<std::string, std::string> keys;
  /// A fingerprint for each data key.
  std::map<std::string, std::string> data;
  /// 0 in a job where it follows from the rank count.
  std::int64_t global_batch_size = 0;
  DataRules data_rules = kNewestDataRules;
  /// The training examples, or 0 where that is not known. It is not stored.
  std::int64_t examples = 0;
  /// The day that the run's chat template prints, if it prints one. It is not compared.
  std::string template_date;
};

void to_json(nlohmann::json& json, const Identity& identity);
void from_json(const nlohmann::json& json, Identity& identity);

/// As in "learning_rate (0.001 there, 0.002 here)"; empty for the same job.
std::string differing_keys(const Identity& stored, const Identity& job);
/// Whether the job is the stored one with more epochs or steps.
bool extends(const Identity& stored, const Identity& job);
/// `settings`, with the stored job's epochs and steps.
ScheduleSettings with_length_of(const Identity& stored, ScheduleSettings settings);
/// The data keys whose content differs; empty if none does.
std::string differing_data(const Identity& stored, const Identity& job);

}  // namespace lockstep

#pragma once

#include <cstdint>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <string>

namespace lockstep {

/// What makes two runs the same run.
struct Identity {
  /// The keys that affect the result.
  std::map<std::string, std::string> keys;
  /// A fingerprint for each data key.
  std::map<std::string, std::string> data;
  /// 0 in a job that leaves it to the ranks.
  std::int64_t global_batch_size = 0;
};

void to_json(nlohmann::json& json, const Identity& identity);
void from_json(const nlohmann::json& json, Identity& identity);

/// As in "learning_rate (0.001 there, 0.002 here)"; empty for the same job.
std::string differing_keys(const Identity& stored, const Identity& job);
/// The data keys whose content differs; empty if none does.
std::string differing_data(const Identity& stored, const Identity& job);

}  // namespace lockstep

#include "weight_files.h"

#include <nlohmann/json.hpp>

#include "lockstep/base/error.h"
#include "lockstep/base/files.h"

namespace lockstep {

std::map<std::string, std::string> read_shard_index(const fs::path& index) {
  const auto content = nlohmann::json::parse(read_file(index), nullptr, /*allow_exceptions=*/false);
  const auto weight_map = content.find("weight_map");
  if (weight_map == content.end() || !weight_map->is_object() || weight_map->empty()) {
    throw InputError("{} is not a JSON object with a weight_map; download or copy it again",
                     index.string());
  }
  std::map<std::string, std::string> shards;
  for (const auto& [tensor, value] : weight_map->items()) {
    const std::string shard = value.is_string() ? value.get<std::string>() : "";
    if (shard.empty() || shard.starts_with('.') || shard.find('/') != std::string::npos ||
        shard.find('\0') != std::string::npos) {
      throw InputError("{}: the shard of tensor {} must be a file in the same folder, not {:?}",
                       index.string(), tensor, shard);
    }
    shards[tensor] = shard;
  }
  return shards;
}

}  // namespace lockstep

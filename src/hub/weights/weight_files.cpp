#include "lockstep/hub/detail/weight_files.h"

#include <climits>

#include "cursor.h"
#include "json_header.h"
#include "lockstep/base/files.h"

namespace lockstep {
namespace {

nlohmann::json parse_index(const fs::path& index) try {
  return parse_json_header(MappedFile(index).text());
} catch (const FormatError& error) {
  throw InputError("cannot load {}: {}", index.string(), error.what());
}

}  // namespace

std::map<std::string, std::string> read_shard_index(const fs::path& index) {
  const nlohmann::json content = parse_index(index);
  const auto weight_map = content.find("weight_map");
  if (weight_map == content.end() || !weight_map->is_object() || weight_map->empty()) {
    throw InputError("{} is not a JSON object with a weight_map; download or copy it again",
                     index.string());
  }
  std::map<std::string, std::string> shards;
  for (const auto& [tensor, value] : weight_map->items()) {
    const std::string shard = value.is_string() ? value.get<std::string>() : "";
    if (shard.empty() || shard.size() > NAME_MAX || shard.starts_with('.') ||
        shard.find('/') != std::string::npos || shard.find('\0') != std::string::npos) {
      throw InputError("{}: the shard of tensor {} must be a file in the same folder, not {:?}",
                       index.string(), tensor, shard.substr(0, NAME_MAX));
    }
    shards[tensor] = shard;
  }
  return shards;
}

}  // namespace lockstep

#include "checkpoint_record.h"

#include <nlohmann/json.hpp>

#include "lockstep/base/error.h"
#include "lockstep/base/hash.h"
#include "lockstep/data/sampler.h"
#include "lockstep/ops/dropout.h"

namespace lockstep {
namespace {

using nlohmann::json;

// The record's last key is a checksum of the text before it. Every format keeps this, so that a
// damaged record can be told from a newer one.
constexpr std::string_view kChecksumKey = ",\n  \"checksum\": \"";

std::string with_checksum(std::string_view body) {
  return fmt::format("{}{}{}\"\n}}\n", body, kChecksumKey,
                     Hasher().add(std::as_bytes(std::span(body))).hex());
}

void require_version(const json& record, const char* key, int known, const fs::path& folder) {
  if (record.at(key) != known) {
    throw InputError(
        "{} has {} {}, and this release knows {}: resume it with the release that wrote it, or a "
        "later one",
        folder.string(), key, record.at(key).dump(), known);
  }
}

}  // namespace

std::string checkpoint_record(const Checkpoint& checkpoint) {
  const json record = {
      {"format", kCheckpointFormat},         {"example_order", kExampleOrderVersion},
      {"dropout_hash", kDropoutHashVersion}, {"job", checkpoint.identity},
      {"progress", checkpoint.progress},     {"files", checkpoint.checksums}};
  const std::string text = record.dump(2, ' ', false, json::error_handler_t::replace);
  return with_checksum(std::string_view(text).substr(0, text.rfind("\n}")));
}

std::variant<Checkpoint, DamagedCheckpoint> read_checkpoint_record(const fs::path& folder) {
  if (!fs::exists(folder / kRecordFile))
    return DamagedCheckpoint{fmt::format("{} is missing", kRecordFile)};
  const std::string text = read_file(folder / kRecordFile);
  if (text != with_checksum(std::string_view(text).substr(0, text.rfind(kChecksumKey)))) {
    return DamagedCheckpoint{fmt::format("{} does not match its checksum", kRecordFile)};
  }
  try {
    const json record = json::parse(text);
    require_version(record, "format", kCheckpointFormat, folder);
    require_version(record, "example_order", kExampleOrderVersion, folder);
    require_version(record, "dropout_hash", kDropoutHashVersion, folder);
    return Checkpoint{folder, record.at("job"), record.at("progress"), record.at("files")};
  } catch (const json::exception& error) {
    return DamagedCheckpoint{fmt::format("{} cannot be read: {}", kRecordFile, error.what())};
  }
}

std::variant<Checkpoint, DamagedCheckpoint> read_checkpoint(const fs::path& folder,
                                                            const Heartbeat& heartbeat) {
  auto read = read_checkpoint_record(folder);
  const auto* checkpoint = std::get_if<Checkpoint>(&read);
  if (checkpoint == nullptr) return read;
  for (const auto& [name, checksum] : checkpoint->checksums) {
    if (!fs::exists(folder / name)) return DamagedCheckpoint{name + " is missing"};
    if (hash_file(folder / name, heartbeat) != checksum)
      return DamagedCheckpoint{name + " does not match its checksum"};
  }
  return read;
}

}  // namespace lockstep

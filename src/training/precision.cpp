#include "precision.h"

#include <nlohmann/json.hpp>

#include "checkpoint_record.h"
#include "folder_name.h"
#include "lockstep/base/error.h"
#include "lockstep/job/command_line.h"
#include "run_record.h"

namespace lockstep {
namespace {

using Keys = std::map<std::string, std::string>;

/// The data's fingerprints are not known yet, so its files' names are left out too.
bool is_this_job(const Identity& stored, const Job& job) {
  Identity identity{result_keys(job)};
  const auto take_stored = [&](const std::string& key) {
    if (stored.keys.contains(key)) identity.keys[key] = stored.keys.at(key);
  };
  for (const char* key : {"bf16", "frozen_dtype"}) take_stored(key);
  for (const auto& [key, fingerprint] : stored.data) take_stored(key);
  return differing_keys(stored, identity).empty();
}

/// Whose checkpoint it says it is. Whether it is whole shows later.
Identity identity_in(const fs::path& checkpoint) {
  return nlohmann::json::parse(read_file(checkpoint / kRecordFile)).at("job");
}

std::optional<Identity> run_to_go_on_with(const fs::path& folder, const OutputSettings& output) {
  std::optional<RunRecord> record = read_run_record(folder);
  if (const auto steps = list_checkpoints(folder); !record && !steps.empty())
    record = {identity_in(checkpoint_folder(folder, steps.front()))};
  if (!record) return std::nullopt;
  const bool stays = !output.overwrite_output_dir && folder_is_fixed(output);
  const bool goes_on = is_finished(folder) ? stays : record->goes_on_with(output);
  return goes_on ? std::optional(record->identity) : std::nullopt;
}

/// The keys of the run that the job will resume, or find finished; none for a new run.
Keys earlier_keys(const Job& job) {
  const auto keys_of = [&](const auto& find) {
    try {
      const std::optional<Identity> found = find();
      return found && is_this_job(*found, job) ? found->keys : Keys();
    } catch (const std::exception&) {
      return Keys();  // RunFolder says what is wrong with it.
    }
  };
  for (const fs::path& folder : possible_output_dirs(job)) {
    Keys keys = keys_of([&] { return run_to_go_on_with(folder, job.output); });
    if (!keys.empty()) return keys;
  }
  const fs::path& named = job.output.resume_from_checkpoint;
  return named.empty() ? Keys() : keys_of([&] { return identity_in(named); });
}

}  // namespace

void settle_precision(Rank& rank, Job& job, bool trains) {
  const bool open_frozen_type =
      job.hardware.fp16 && job.lora.lora_rank > 0 && !job.lora.frozen_dtype;
  if (!job.hardware.bf16_auto && !open_frozen_type) return;
  Keys earlier = trains && rank.world().is_root() ? earlier_keys(job) : Keys();
  std::string bf16 = earlier["bf16"];
  std::string frozen_type = earlier["frozen_dtype"];
  rank.world().broadcast(bf16);
  rank.world().broadcast(frozen_type);
  const bool is_new = bf16.empty();

  // The first release held them in fp32, and left the key unset.
  if (open_frozen_type && (is_new || frozen_type == "float16"))
    job.lora.frozen_dtype = FrozenDtype::kFloat16;
  if (!std::exchange(job.hardware.bf16_auto, false)) return;
  if (!is_new && !job.hardware.fp16) {
    if (bf16 == "true" && rank.gpu() != nullptr && rank.dtype() != at::kBFloat16) {
      throw InputError(
          "bf16: the run in output_dir began in bf16, which needs sm80 or newer on every rank. "
          "Resume it on such GPUs, or choose another output_dir");
    }
    rank.set_bf16(bf16 == "true");
  }
  job.hardware.bf16 = rank.dtype() == at::kBFloat16;
}

}  // namespace lockstep

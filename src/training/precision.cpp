#include "lockstep/training/detail/precision.h"

#include <nlohmann/json.hpp>

#include "checkpoint_record.h"
#include "folder_name.h"
#include "lockstep/base/error.h"
#include "lockstep/models/lora.h"
#include "run_record.h"

namespace lockstep {
namespace {

/// The job with a stored run's choices, if that makes it the same job.
std::optional<Identity> match(Identity job, OpenPrecision open, const Identity& stored) {
  if (open.bf16) job.keys["bf16"] = stored.keys.at("bf16");
  // The first release held them in fp32, and left the key unset.
  if (open.frozen_dtype && stored.keys.at("frozen_dtype").empty()) job.keys["frozen_dtype"] = "";
  return differing_keys(stored, job).empty() ? std::optional(job) : std::nullopt;
}

/// Looks where RunFolder will, and in the same order.
std::optional<Identity> find_earlier_run(const Job& job, OpenPrecision open,
                                         const Identity& identity, const Heartbeat& heartbeat) {
  const OutputSettings& output = job.output;
  const auto in_folder = [&](const fs::path& folder) -> std::optional<Identity> {
    const std::optional<RunRecord> record = find_run_record(folder, heartbeat);
    std::optional<Identity> same = record ? match(identity, open, record->identity) : std::nullopt;
    if (!same) return std::nullopt;
    // Without leave to overwrite, another precision would be refused as another job.
    const bool bound =
        folder_is_fixed(output)
            ? !output.overwrite_output_dir || (!is_finished(folder) && record->goes_on_with(output))
            : can_go_on_in(folder, *same, output);
    return bound ? same : std::nullopt;
  };
  const auto in_checkpoint = [&](const fs::path& folder) {
    return match(identity, open, nlohmann::json::parse(read_file(folder / kRecordFile)).at("job"));
  };
  const auto unless_broken = [](const auto& look, const fs::path& folder) {
    try {
      return look(folder);
    } catch (const std::exception&) {
      return std::optional<Identity>();  // RunFolder says what is wrong with it.
    }
  };
  for (const fs::path& folder : possible_output_dirs(job)) {
    if (auto found = unless_broken(in_folder, folder)) return found;
  }
  if (output.resume_from_checkpoint.empty()) return std::nullopt;
  return unless_broken(in_checkpoint, output.resume_from_checkpoint);
}

}  // namespace

void choose_precision(const Rank& rank, Job& job) {
  if (OpenPrecision(job).frozen_dtype) job.lora.frozen_dtype = FrozenDtype::kFloat16;
  if (std::exchange(job.hardware.bf16_auto, false)) job.hardware.bf16 = rank.settings().bf16;
}

void keep_earlier_precision(Rank& rank, Job& job, Workload& workload, OpenPrecision open,
                            const Identity& identity) {
  constexpr std::uint32_t kOtherBf16 = 1;
  constexpr std::uint32_t kOtherFrozenDtype = 2;
  if (!open.bf16 && !open.frozen_dtype) return;
  World& world = rank.world();
  const Identity earlier =
      world.is_root() ? find_earlier_run(job, open, identity, world.heartbeat()).value_or(identity)
                      : identity;
  const auto differs = [&](const char* key) {
    return earlier.keys.at(key) != identity.keys.at(key);
  };
  const std::uint32_t changes = world.any((differs("bf16") ? kOtherBf16 : 0) |
                                          (differs("frozen_dtype") ? kOtherFrozenDtype : 0));
  if ((changes & kOtherFrozenDtype) != 0) job.lora.frozen_dtype.reset();
  if ((changes & kOtherBf16) != 0) {
    if (!job.hardware.bf16 && rank.gpu() != nullptr) {
      throw InputError(
          "bf16: this job's run began in bf16, which needs sm80 or newer on every rank. Resume it "
          "on such GPUs, or choose another output_dir");
    }
    job.hardware.bf16 = !job.hardware.bf16;
    rank.set_bf16(job.hardware.bf16);
  }
  if (auto& lora = workload.source.architecture.lora)
    lora->frozen_dtype = choose_frozen_dtype(workload.source, job);
}

}  // namespace lockstep

#include "lockstep/training/detail/earlier_run.h"

#include <algorithm>
#include <array>

#include "../checkpoint/checkpoint_record.h"
#include "../output/folder_name.h"
#include "../output/run_record.h"
#include "lockstep/base/error.h"
#include "lockstep/data/detail/loading.h"
#include "lockstep/job/command_line.h"
#include "lockstep/models/lora.h"
#include "lockstep/tasks/detail/registry.h"
#include "lockstep/text/detail/chat_template.h"

namespace lockstep {
namespace {

constexpr std::array kDataKeys = {"train_file", "validation_file"};

/// The choices of precision that a job leaves open.
struct OpenPrecision {
  explicit OpenPrecision(const Job& job)
      : bf16(job.hardware.bf16_auto),
        frozen_dtype(job.hardware.fp16 && job.lora.lora_rank > 0 && !job.lora.frozen_dtype) {}

  bool bf16, frozen_dtype;
};

/// The job, with what it leaves open taken from a stored run.
Identity with_choices_of(const Identity& stored, Identity job, OpenPrecision open) {
  if (open.bf16) job.keys["bf16"] = stored.keys.at("bf16");
  // Release 0.1.0 held frozen weights in fp32, and left the key unset.
  if (open.frozen_dtype &&
      (!stored.keys.contains("frozen_dtype") || stored.keys.at("frozen_dtype").empty()))
    job.keys["frozen_dtype"] = "";
  job.data_rules = stored.data_rules;
  job.template_date = stored.template_date;
  if (job.data_rules == DataRules::kVersion1) job.keys["do_eval"] = "false";
  if (job.data.empty()) {  // Not read yet, and it may only have moved.
    for (const char* key : kDataKeys) job.keys[key] = stored.keys.at(key);
  }
  return job;
}

std::optional<Identity> find_in_folder(const fs::path& folder, const OutputSettings& output,
                                       const Identity& job, OpenPrecision open,
                                       const Heartbeat& heartbeat) {
  const std::optional<RunRecord> record = find_run_record(folder, heartbeat);
  if (!record) return std::nullopt;
  Identity same = with_choices_of(record->identity, job, open);
  if (!folder_is_fixed(output) && !can_resume_in(folder, same, output)) return std::nullopt;
  const Start start = choose_start(folder, *record, same, output);
  // A run that starts over has no tokens to keep, but any other precision would be refused.
  if (start == Start::kAfresh ||
      (start == Start::kOwnCheckpoint && list_checkpoints(folder).empty())) {
    const bool bound = start == Start::kOwnCheckpoint || !output.overwrite_output_dir;
    same.data_rules = kNewestDataRules;
    return bound && output.resume_from_checkpoint.empty() ? std::optional(same) : std::nullopt;
  }
  // So that a refusal names no difference that going on would remove.
  const bool related = start != Start::kRefused || extends(record->identity, same);
  return related ? std::optional(same) : std::nullopt;
}

std::optional<Identity> find_in_checkpoint(const fs::path& folder, const Identity& job,
                                           OpenPrecision open) {
  const Identity stored = std::get<Checkpoint>(read_checkpoint_record(folder)).identity;
  const Identity same = with_choices_of(stored, job, open);
  return differing_keys(stored, same).empty() || extends(stored, same) ? std::optional(same)
                                                                       : std::nullopt;
}

/// The job with its run's choices, or as it is if it has no run. Looks where RunFolder will.
Identity find_on_root(const Job& job, Identity identity, OpenPrecision open,
                      const Heartbeat& heartbeat) {
  identity.data_rules = kNewestDataRules;
  const auto unless_broken = [](const auto& find) {
    try {
      return find();
    } catch (const std::exception&) {
      return std::optional<Identity>();  // RunFolder says what is wrong with it.
    }
  };
  for (const fs::path& folder : possible_output_dirs(job)) {
    if (auto found = unless_broken(
            [&] { return find_in_folder(folder, job.output, identity, open, heartbeat); }))
      return *found;
  }
  const fs::path& named = job.output.resume_from_checkpoint;
  if (named.empty()) return identity;
  return unless_broken([&] { return find_in_checkpoint(named, identity, open); })
      .value_or(identity);
}

Identity unread_identity(const Job& job) {
  return {result_keys(job), {}, job.batch.global_batch_size.value_or(0)};
}

Identity identity_with(const Job& job, const Corpus& corpus) {
  Identity identity{result_keys(job), corpus.fingerprints, job.batch.global_batch_size.value_or(0),
                    job.data.rules, corpus.train->size()};
  identity.data.erase("test_file");
  return identity;
}

void use_first_rules(Job& job) {
  job.data.rules = DataRules::kVersion1;
  job.evaluation.do_eval = false;  // That release ignored it.
}

/// Rank 0 finds this out alone.
bool goes_on_under_first_rules(const Rank& rank, Job job) {
  const Heartbeat heartbeat = rank.world().heartbeat();
  const OpenPrecision open(job);
  choose_precision(rank, job);
  const Identity unread = unread_identity(job);
  const Identity likely = find_on_root(job, unread, open, heartbeat);
  if (likely.data_rules != DataRules::kVersion1) return false;
  const auto same_path = [&](const char* key) {
    return likely.keys.at(key) == unread.keys.at(key);
  };
  if (std::ranges::all_of(kDataKeys, same_path)) return true;
  // Only the tokens can tell data that has moved from other data.
  use_first_rules(job);
  try {
    ModelSource source = open_model_source(job.model, job.data, rank.environment(), heartbeat);
    const std::unique_ptr<Task> task = make_task(job, source, Purpose::kTraining);
    const Corpus corpus = data::load_corpus(job, find_task(job).layout, source.tokenizer,
                                            corpus_options(rank, job, *task));
    return find_on_root(job, identity_with(job, corpus), open, heartbeat).data_rules ==
           DataRules::kVersion1;
  } catch (const InputError&) {
    return false;
  }
}

/// A template that prints the date has to give the same tokens on every rank, and on a later day.
void keep_earlier_date(World& world, const Job& job, OpenPrecision open, ChatTemplate& chat) {
  std::string date = chat.date();
  if (date.empty()) return;
  if (world.is_root()) {
    const std::string earlier =
        find_on_root(job, unread_identity(job), open, world.heartbeat()).template_date;
    if (!earlier.empty()) date = earlier;
  }
  world.broadcast(date);
  chat.set_date(date);
}

void keep_earlier_precision(Rank& rank, Job& job, const Identity& identity, OpenPrecision open) {
  constexpr std::uint32_t kOtherBf16 = 1;
  constexpr std::uint32_t kOtherFrozenDtype = 2;
  if (!open.bf16 && !open.frozen_dtype) return;
  World& world = rank.world();
  const Identity earlier =
      world.is_root() ? find_on_root(job, identity, open, world.heartbeat()) : identity;
  const auto differs = [&](const char* key) {
    return earlier.keys.at(key) != identity.keys.at(key);
  };
  const std::uint32_t changes = world.any((differs("bf16") ? kOtherBf16 : 0) |
                                          (differs("frozen_dtype") ? kOtherFrozenDtype : 0));
  if ((changes & kOtherFrozenDtype) != 0) job.lora.frozen_dtype.reset();
  if ((changes & kOtherBf16) == 0) return;
  if (!job.hardware.bf16 && rank.gpu() != nullptr) {
    throw InputError(
        "bf16: this job's run began in bf16, which needs sm80 or newer on every rank. Resume it "
        "on such GPUs, or choose another output_dir");
  }
  job.hardware.bf16 = !job.hardware.bf16;
  rank.set_bf16(job.hardware.bf16);
}

}  // namespace

Identity identity_of(const Job& job, const Workload& workload) {
  Identity identity = identity_with(job, workload.corpus);
  if (workload.source.chat) identity.template_date = workload.source.chat->date();
  if (!workload.frozen_checksum.empty())
    identity.data["the frozen model"] = workload.frozen_checksum;
  return identity;
}

void choose_precision(const Rank& rank, Job& job) {
  if (OpenPrecision(job).frozen_dtype) job.lora.frozen_dtype = FrozenDtype::kFloat16;
  if (std::exchange(job.hardware.bf16_auto, false)) job.hardware.bf16 = rank.settings().bf16;
}

void keep_earlier_rules(Rank& rank, Job& job) {
  World& world = rank.world();
  if (world.any(world.is_root() && goes_on_under_first_rules(rank, job) ? 1 : 0) != 0)
    use_first_rules(job);
}

Workload open_run(Rank& rank, Job& job) {
  keep_earlier_rules(rank, job);
  Workload workload = open_source_and_task(rank, job, Purpose::kTraining, /*infer_task=*/false);
  const OpenPrecision open(job);
  choose_precision(rank, job);
  apply_lora(workload.source, job);
  if (workload.source.chat) keep_earlier_date(rank.world(), job, open, *workload.source.chat);
  load_data(workload, rank, job);
  keep_earlier_precision(rank, job, identity_of(job, workload), open);
  if (auto& lora = workload.source.architecture.lora)
    lora->frozen_dtype = choose_frozen_dtype(workload.source, job.lora, job.hardware.bf16);
  return workload;
}

}  // namespace lockstep

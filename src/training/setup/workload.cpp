#include "lockstep/training/workload.h"

#include <spdlog/spdlog.h>

#include "first_rules_model.h"
#include "lockstep/data/detail/loading.h"
#include "lockstep/models/detail/adapter.h"
#include "lockstep/models/detail/ops_target.h"
#include "lockstep/models/detail/weight_digest.h"
#include "lockstep/models/lora.h"
#include "lockstep/tasks/detail/registry.h"
#include "lockstep/training/detail/earlier_run.h"
#include "lockstep/training/detail/fitting.h"
#include "lockstep/training/detail/memory_advice.h"
#include "lockstep/training/model_tensors.h"

namespace lockstep {
namespace {

void build_model(Workload& workload, const Rank& rank, const Job& job) {
  const Architecture& architecture = workload.source.architecture;
  OpsTarget target = ops_target(architecture);
  target.quantized_state = job.optimizer.optim == OptimizerKind::kAdamW8bit;
  target.adafactor = job.optimizer.optim == OptimizerKind::kAdafactor;
  workload.ops = rank.choose_ops(rank.target(target));
  workload.model = std::make_unique<Model>(architecture);
}

/// `train eval` and the like hold a base model as its adapter was trained on it, if asked to.
void quantize_for_inference(ModelSource& source, const Job& job) {
  if (!job.lora.load_in_4bit || !source.adapter) return;
  source.architecture.lora->nf4 = true;
  source.architecture.lora->frozen_dtype = choose_frozen_dtype(source, job.lora, job.hardware.bf16);
}

/// What tells a resumed run that the frozen weights are still the same.
std::string frozen_checksum(World& world, const Workload& workload, const Job& job,
                            const WeightDigest& digest) {
  if (job.data.rules == DataRules::kVersion1) {
    // Such a run has stored the checksum of the model as it would be saved.
    std::string checksum = checksum_of(world, model_tensors(workload).merged);
    world.broadcast(checksum);
    return checksum;
  }
  std::uint64_t sum = digest.whole;
  for (const std::string& part : world.all_gather(std::to_string(digest.own_shards)))
    sum += std::stoull(part);
  return fmt::format("{:016x}", sum);
}

}  // namespace

Workload open_source_and_task(Rank& rank, Job& job, Purpose purpose, bool infer_task) {
  Workload workload{.source = open_model_source(job.model, job.data, rank.environment(),
                                                rank.world().heartbeat()),
                    .purpose = purpose};
  require_same_files(rank.world(), workload.source.config.values().dump(),
                     "settings in config.json");
  keep_first_rules_inputs(workload.source, job, purpose);
  if (infer_task) set_task(job, default_task(job, workload.source).rules.name);
  workload.task = make_task(job, workload.source, purpose);
  // A reference is computed without dropout, so a continued adapter's own is not taken over.
  if (find_task(job).needs_reference) job.lora.dropout_given = true;
  if (purpose == Purpose::kTraining) adopt_adapter_keys(workload.source, job.lora);
  return workload;
}

Workload open_workload(Rank& rank, Job& job, Purpose purpose, bool infer_task) {
  if (purpose == Purpose::kTraining) keep_earlier_rules(rank, job);
  Workload workload = open_source_and_task(rank, job, purpose, infer_task);
  choose_precision(rank, job);
  if (purpose == Purpose::kTraining) {
    apply_lora(workload.source, job);
  } else {
    quantize_for_inference(workload.source, job);
    fit_for_inference(rank, workload.source.architecture, job);
  }
  return workload;
}

CorpusOptions corpus_options(const Rank& rank, const Job& job, const Task& task) {
  CorpusOptions options = task.corpus_options();
  if (!job.output.dry_run) {
    options.cache_dir = job.data.cache_dir.empty() ? rank.environment().cache_home() / "lockstep"
                                                   : job.data.cache_dir;
  }
  options.threads = rank.cpu().node_threads;
  options.heartbeat = rank.world().heartbeat();
  return options;
}

void load_data(Workload& workload, Rank& rank, const Job& job) {
  workload.corpus = data::load_corpus(job, find_task(job).layout, workload.source.tokenizer,
                                      corpus_options(rank, job, *workload.task));
  for (const std::string& warning : workload.corpus.warnings) spdlog::warn(warning);
  for (const auto& [key, fingerprint] : workload.corpus.fingerprints) {
    require_same_files(rank.world(), fingerprint, "data in " + key);
  }
  workload.task->fit_to_data(workload.source, workload.corpus);
}

void load_model(Workload& workload, Rank& rank, const Job& job) {
  const bool asked = job.hardware.shard_model.value_or(false) && rank.world().size() > 1;
  load_sharded_model(workload, rank, job, asked ? Sharded::kModel : Sharded::kNothing);
}

void load_sharded_model(Workload& workload, Rank& rank, const Job& job, Sharded sharded) {
  build_model(workload, rank, job);
  World& world = rank.world();
  if (sharded != Sharded::kNothing && !rank.connected()) rank.connect();
  WeightDigest digest;
  with_memory_advice(MemoryUse::kModel, job, memory_facts(rank, workload), [&] {
    workload.weights = allocate_weights(*workload.model, rank, job, sharded, workload.ops);
    digest = load_held_parameters(*workload.model, workload.source, job.schedule.seed,
                                  world.heartbeat());
  });
  require_same_files(world, fmt::format("{} {}", digest.whole, digest.samples), "weights");
  if (workload.source.architecture.lora && workload.purpose == Purpose::kTraining)
    workload.frozen_checksum = frozen_checksum(world, workload, job, digest);
}

void check_model(Workload& workload, Rank& rank, const Job& job) {
  build_model(workload, rank, job);
  load_held_parameters(*workload.model, workload.source, job.schedule.seed,
                       rank.world().heartbeat());
}

}  // namespace lockstep

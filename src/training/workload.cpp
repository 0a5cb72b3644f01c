#include "lockstep/training/workload.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "lockstep/base/error.h"
#include "lockstep/models/loading.h"
#include "lockstep/models/lora.h"
#include "lockstep/training/detail/precision.h"
#include "lockstep/training/model_tensors.h"

namespace lockstep {

void require_same_files(World& world, const std::string& value, std::string_view what) {
  if (const std::string rank = find_dissenter(world, value); !rank.empty()) {
    throw InputError("{} sees different {} than rank 0; give every node the same files", rank,
                     what);
  }
}

Workload open_workload(Rank& rank, Job& job, Purpose purpose, bool infer_task) {
  choose_precision(rank, job);
  Workload workload{open_model_source(job.model, rank.environment(), rank.world().heartbeat())};
  require_same_files(rank.world(), workload.source.config.values().dump(),
                     "settings in config.json");
  if (infer_task) job.task = task_of(workload.source);
  workload.task = make_task(job, workload.source, purpose);
  if (purpose == Purpose::kTraining) apply_lora(workload.source, job);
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
  workload.corpus =
      load_corpus(job, workload.source.tokenizer, corpus_options(rank, job, *workload.task));
  for (const std::string& warning : workload.corpus.warnings) spdlog::warn(warning);
  for (const auto& [key, fingerprint] : workload.corpus.fingerprints) {
    require_same_files(rank.world(), fingerprint, "data in " + key);
  }
}

void load_model(Workload& workload, Rank& rank, const Job& job) {
  const Architecture& architecture = workload.source.architecture;
  workload.ops = rank.choose_ops(rank.target(
      {.head_size = architecture.head_size,
       .causal = architecture.decoder,
       .windowed = std::ranges::any_of(
           architecture.layers, [](const LayerAttention& layer) { return layer.window > 0; }),
       .attention_dropout = architecture.dropout.attention > 0,
       .quantized_state = job.optimizer.optim == OptimizerKind::kAdamW8bit,
       .grouped_keys = architecture.key_heads != architecture.heads,
       .rms_norm = architecture.rms_norm,
       .rotary = !architecture.rotary_frequencies.empty(),
       .hidden = architecture.hidden,
       .intermediate = architecture.intermediate,
       .heads = architecture.heads,
       .key_heads = architecture.key_heads,
       .vocabulary = architecture.vocabulary,
       .activation = architecture.activation,
       .gated_mlp = !architecture.names.mlp_gate.empty(),
       .qk_norm = !architecture.names.query_norm.empty(),
       .adafactor = job.optimizer.optim == OptimizerKind::kAdafactor}));

  World& world = rank.world();
  workload.model = std::make_unique<Model>(architecture);
  workload.model->parameters.allocate(rank.device(), rank.dtype(), world.size());
  load_parameters(*workload.model, workload.source, job.schedule.seed, world.heartbeat());
  if (world.size() == 1 && !architecture.lora) return;
  // An adapter starts at zero, so these are the source's weights.
  const std::string checksum = checksum_of(world, model_tensors(workload).merged);
  require_same_files(world, checksum, "weights");
  if (architecture.lora) workload.frozen_checksum = checksum;
}

}  // namespace lockstep

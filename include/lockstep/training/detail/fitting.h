#pragma once

#include "lockstep/training/memory_estimate.h"
#include "lockstep/training/workload.h"

// Finds the settings with which a job fits in memory. None of them changes the model.

namespace lockstep {

/// What a plan assumes.
inline constexpr int kGpusPerNode = 8;

/// The ranks that a job runs on.
struct Devices {
  int ranks = 1;
  bool on_cpu = true;
  /// What the smallest of them has for tensors.
  std::int64_t room = 0;
  /// The lowest of them; 0 for CPUs.
  int compute_capability = 0;

  /// Leaves room for the CUDA context, NCCL and fragmentation.
  static Devices of_gpus(int ranks, std::int64_t memory_bytes, int compute_capability = 0);
  /// All ranks call it together, before the model is loaded.
  static Devices of(const Rank& rank);
};

/// What memory and time depend on in the data.
struct DataSize {
  std::int64_t examples = 0;
  DatasetTotals train;
  /// One for each dataset that the run scores.
  std::vector<DatasetTotals> scored;
  /// Null where the sizes are assumed.
  const Dataset* dataset = nullptr;

  /// The tokens in an average sequence.
  [[nodiscard]] std::int32_t mean_length() const;

  static DataSize of(const Job& job, const Corpus& corpus);
};

/// A job's peak use of memory on one rank.
struct MemoryNeed {
  MemoryEstimate training;
  /// In place of the activations.
  std::int64_t evaluation = 0;

  [[nodiscard]] std::int64_t state() const { return training.total() - training.activations; }
  [[nodiscard]] std::int64_t peak() const {
    return state() + std::max(training.activations, evaluation);
  }
};

/// Of an example, while the data has not been read.
std::int64_t assumed_length(const Job& job);

/// `global_batch_size`, or what follows from the rank count.
std::int64_t global_batch_size(const Job& job, int ranks);

MemoryNeed memory_need(const Architecture& model, const Job& job, const DataSize& data,
                       const Devices& devices, std::int64_t global_batch_size);

/// per_device_eval_batch_size, or less where that makes evaluation fit.
std::int64_t fit_eval_batch_size(const Architecture& model, const Job& job, const DataSize& data,
                                 const Devices& devices);

/// With `auto_find_batch_size`, the job with the least that makes it fit: a lower micro-batch, then
/// gradient checkpointing, then shard_model. If nothing does, on GPUs it is the job that needs
/// least.
Job fit_job(const Architecture& model, const Job& job, const DataSize& data,
            const Devices& devices);

/// What fitting has changed, as in "gradient_checkpointing: true"; empty if nothing.
std::string describe_changes(const Job& given, const Job& fitted);

/// After a step ran out of memory: takes the next of those steps that is possible in a running job.
/// False if none is left.
bool use_less_memory(Job& job, std::int64_t examples_per_rank);

/// For `eval`, `score` and `generate`: shards weights that no one GPU has room for.
void fit_for_inference(const Rank& rank, const Architecture& model, Job& job);

}  // namespace lockstep

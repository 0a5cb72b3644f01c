#pragma once

#include <memory>

#include "lockstep/optim/state_tensor.h"
#include "lockstep/tasks/task.h"
#include "lockstep/training/detail/held_weights.h"
#include "lockstep/training/rank.h"

namespace lockstep {

/// A job's model, task and data, ready on this rank's device.
struct Workload {
  ModelSource source;
  std::unique_ptr<Task> task;
  std::unique_ptr<Model> model;
  Ops ops;
  Corpus corpus;
  /// Under LoRA, a checksum of the frozen weights, which a resumed run reloads from the source.
  std::string frozen_checksum;
  Purpose purpose = Purpose::kTraining;
  /// How the model's weights are held.
  std::shared_ptr<HeldWeights> weights = std::make_shared<HeldWeights>();
  /// What a checkpoint keeps for the task, beside the optimizer's state.
  std::vector<StateTensor> task_state;
};

/// Throws InputError, naming `what`, where a rank's fingerprint is not rank 0's.
void require_same_files(World& world, const std::string& value, std::string_view what);

/// Opens the model source and makes the task. With `infer_task`, the model decides the job's task.
Workload open_workload(Rank& rank, Job& job, Purpose purpose, bool infer_task = false);

CorpusOptions corpus_options(const Rank& rank, const Job& job, const Task& task);

/// Loads the corpus. Refuses ranks whose data differs from rank 0's.
void load_data(Workload& workload, Rank& rank, const Job& job);

/// Chooses the ops and loads the weights. Refuses ranks whose weights differ from rank 0's.
/// They are sharded only if the job sets `shard_model`.
void load_model(Workload& workload, Rank& rank, const Job& job);

/// The same with that sharding.
void load_sharded_model(Workload& workload, Rank& rank, const Job& job, Sharded sharded);

/// For a dry run: chooses the ops, and checks the weights' names and shapes. It allocates nothing.
void check_model(Workload& workload, Rank& rank, const Job& job);

}  // namespace lockstep

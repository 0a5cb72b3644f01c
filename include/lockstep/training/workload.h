#pragma once

#include <memory>

#include "lockstep/tasks/task.h"
#include "lockstep/training/rank.h"

namespace lockstep {

/// A job's model, task and data, ready on this rank's device.
struct Workload {
  ModelSource source;
  std::unique_ptr<Task> task;
  std::unique_ptr<Model> model;
  Ops ops;
  Corpus corpus;
  /// Under LoRA, a checksum of the frozen weights, which resuming takes from the source again.
  std::string frozen_checksum;
};

/// Throws InputError, naming `what`, where a rank's fingerprint is not rank 0's.
void require_same_files(World& world, const std::string& value, std::string_view what);

/// The source and its task. With `infer_task`, the model decides the job's task.
Workload open_workload(Rank& rank, Job& job, Purpose purpose, bool infer_task = false);

CorpusOptions corpus_options(const Rank& rank, const Job& job, const Task& task);

/// Refuses ranks that see other data than rank 0.
void load_data(Workload& workload, Rank& rank, const Job& job);

/// Chooses the ops and loads the weights. Refuses ranks that see other weights than rank 0.
void load_model(Workload& workload, Rank& rank, const Job& job);

}  // namespace lockstep

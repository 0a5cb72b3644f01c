#pragma once

#include <memory>
#include <vector>

#include "lockstep/data/detail/layout.h"
#include "lockstep/job/detail/task_rules.h"
#include "lockstep/tasks/task.h"

namespace lockstep {

/// All that the rest of the program knows about a task. Its functions pick the task's own settings
/// out of the job.
struct TaskEntry {
  TaskRules rules;
  HeadKind head = HeadKind::kToken;
  /// The columns, the encoder and the cache fingerprint of the training, validation and test data.
  data::Layout (*layout)(const Job& job) = nullptr;
  /// The same for `input_file`, if the task supports `train score`.
  data::Layout (*scoring_layout)(const Job& job) = nullptr;
  /// The batches, the loss and the metrics.
  std::unique_ptr<Task> (*make)(const Job& job, ModelSource& source, Purpose purpose) = nullptr;
  /// Whether the saved model is also scored on `max_train_score_samples` training examples.
  bool scores_training_data = false;
  /// Whether each sequence's label is what `predict` gives for it with the model that training
  /// starts from. All its examples must have two sequences.
  bool needs_reference = false;
  /// Whether the final scores stand beside those of the model that training starts from.
  bool scores_base_model = false;
  /// Optional. Whether a job that names no task means this one, and not the first with its head.
  bool (*is_meant)(const Job& job, const ModelSource& source) = nullptr;
  /// What the Hub calls the saved model's use. It decides how the model card says to load it.
  std::string_view pipeline_tag = "text-generation";
};

/// A program may append tasks of its own, before it calls anything else.
std::vector<TaskEntry>& task_registry();
std::vector<TaskRules> registered_task_rules();

const TaskEntry& find_task(const Job& job);
/// For a job that names no task: one that uses the head that the model was saved with.
const TaskEntry& default_task(const Job& job, const ModelSource& source);

}  // namespace lockstep

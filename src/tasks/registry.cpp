#include "lockstep/tasks/detail/registry.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "lockstep/base/error.h"
#include "lockstep/models/detail/head_choice.h"

namespace lockstep {

// Each is defined in the task's own file.
TaskEntry causal_lm_task();
TaskEntry cross_encoder_task();
TaskEntry dpo_task();
TaskEntry text_classification_task();

std::vector<TaskEntry>& task_registry() {
  static std::vector<TaskEntry> entries = {causal_lm_task(), cross_encoder_task(), dpo_task(),
                                           text_classification_task()};
  return entries;
}

std::vector<TaskRules> registered_task_rules() {
  std::vector<TaskRules> rules;
  for (const TaskEntry& entry : task_registry()) rules.push_back(entry.rules);
  return rules;
}

const TaskEntry& find_task(const Job& job) {
  const std::string name = task_name(job);
  for (const TaskEntry& entry : task_registry()) {
    if (entry.rules.name == name) return entry;
  }
  throw InputError("task: there is no task {}", name);
}

namespace {

const TaskEntry& first_task_with(HeadKind head) {
  return *std::ranges::find(task_registry(), head, &TaskEntry::head);
}

}  // namespace

const TaskEntry& default_task(const Job& job, const ModelSource& source) {
  const HeadKind head = stored_head(source);
  for (const TaskEntry& entry : task_registry()) {
    if (entry.head == head && entry.is_meant != nullptr && entry.is_meant(job, source))
      return entry;
  }
  return first_task_with(head);
}

TaskKind task_of(const ModelSource& source) {
  Job job;
  set_task(job, first_task_with(stored_head(source)).rules.name);
  return job.task;
}

std::unique_ptr<Task> make_task(const Job& job, ModelSource& source, Purpose purpose) {
  const TaskEntry& entry = find_task(job);
  Architecture& model = source.architecture;
  if (entry.head == HeadKind::kToken && !model.decoder) {
    std::string served;
    for (const TaskEntry& other : task_registry()) {
      if (other.head == model.family_head())
        served += fmt::format("{}`task: {}`", served.empty() ? "" : " or ", other.rules.name);
    }
    throw InputError("{}: a {} model is an encoder, so it supports only {}", source.config.source(),
                     source.config.text("model_type"), served);
  }
  if (model.decoder && entry.head == HeadKind::kClassifier)
    give_decoder_a_classifier(source, purpose == Purpose::kTraining);
  if (entry.head == HeadKind::kToken && source.was_classifier)
    spdlog::warn("{} describes a classifier, but the job needs a language model",
                 source.config.source());
  model.head = entry.head;
  return entry.make(job, source, purpose);
}

}  // namespace lockstep

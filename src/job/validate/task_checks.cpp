#include <fmt/ranges.h>

#include <algorithm>

#include "lockstep/base/error.h"
#include "lockstep/job/detail/command_keys.h"
#include "rules.h"

namespace lockstep {
namespace {

const TaskRules& own_rules(const Job& job, TaskList tasks) {
  return *std::ranges::find(tasks, task_name(job), &TaskRules::name);
}

/// The names of the tasks that satisfy the predicate, joined by "or".
template <class Predicate>
std::string tasks_where(TaskList tasks, const Predicate& predicate) {
  std::vector<std::string_view> names;
  for (const TaskRules& task : tasks) {
    if (predicate(task)) names.push_back(task.name);
  }
  return fmt::to_string(fmt::join(names, " or "));
}

}  // namespace

bool supports(const TaskRules& task, Command command) {
  return std::ranges::count(task.commands, command) > 0;
}

void check_task_keys(const Job& job, TaskList tasks) {
  const TaskRules& own = own_rules(job, tasks);
  for (const TaskRules& other : tasks) {
    std::vector<std::string_view> foreign = other.keys;
    std::erase_if(foreign,
                  [&](std::string_view key) { return std::ranges::count(own.keys, key) > 0; });
    const std::string_view key = first_changed(job, foreign);
    if (key.empty()) continue;
    const auto takes_key = [&](const TaskRules& task) {
      return std::ranges::count(task.keys, key) > 0;
    };
    throw InputError("{} is for task {}, but the task is {}; set task or remove the key", key,
                     tasks_where(tasks, takes_key), own.name);
  }
}

void check_task_metric(const Job& job, TaskList tasks) {
  const std::string& metric = job.evaluation.metric_for_best_model;
  if (metric.empty()) return;
  const auto rule_in = [&](const TaskRules& task) {
    const auto found = std::ranges::find(task.metrics, metric, &MetricRule::name);
    return found == task.metrics.end() ? nullptr : &*found;
  };
  std::string missing;
  if (const MetricRule* rule = rule_in(own_rules(job, tasks)); rule == nullptr) {
    missing = "task " + tasks_where(tasks, rule_in);
  } else if (rule->missing != nullptr) {
    missing = rule->missing(job);
  }
  if (!missing.empty()) throw InputError("metric_for_best_model {} needs {}", metric, missing);
}

void check_task_command(const Job& job, TaskList tasks, Command command) {
  const auto has_command = [command](const TaskRules& task) { return supports(task, command); };
  if (!has_command(own_rules(job, tasks)))
    throw InputError("`train {}` is for task {}", command_name(command),
                     tasks_where(tasks, has_command));
}

}  // namespace lockstep

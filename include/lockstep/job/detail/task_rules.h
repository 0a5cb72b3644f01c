#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/job/command_line.h"

// What checking a job needs to know about the tasks. The task registry lies in a higher layer, so
// it passes its rules in.

namespace lockstep {

struct MetricRule {
  std::string_view name;
  /// Optional. The setting that a job lacks for this metric; empty if it lacks none.
  std::string_view (*missing)(const Job& job) = nullptr;
  /// The default of the key `greater_is_better`.
  bool greater_is_better = true;
};

inline constexpr MetricRule kLossMetric{.name = "loss", .greater_is_better = false};

struct TaskRules {
  /// The value of the key `task`.
  std::string_view name;
  /// A key that is listed for some task is refused for the tasks that do not list it.
  std::vector<std::string_view> keys;
  /// The values of `metric_for_best_model`. Every task has to list kLossMetric, and compute it.
  std::vector<MetricRule> metrics;
  /// Which of `score` and `generate` it supports.
  std::vector<Command> commands;
  /// The default of that key, if it is not Trainer's.
  std::optional<double> learning_rate;
};

using TaskList = std::span<const TaskRules>;

/// The tasks that have a TaskKind, in its order. The functions in command_line.h know only these.
TaskList task_kind_rules();
inline const TaskRules& rules_of(TaskKind kind) {
  return task_kind_rules()[static_cast<std::size_t>(kind)];
}

/// These two read and write `Job::task` and `Job::other_task` as one value.
std::string task_name(const Job& job);
void set_task(Job& job, std::string_view name);

/// An Invocation, with what only the program itself needs to know.
struct CommandLine : Invocation {
  /// Those of `given` that were flags.
  std::set<std::string> flags;
  /// For `kHelp`: the command that it was asked for, if any.
  std::optional<Command> help_topic;
  /// For `kCompare`: the runs' folders.
  std::vector<std::string> runs;
};

CommandLine parse_command_line(std::span<const std::string> arguments,
                               const Environment& environment, TaskList tasks);
/// A run's job.yaml, without asking whether it could run here.
Job read_saved_job(const std::filesystem::path& file, TaskList tasks);
std::string help_text(TaskList tasks);
std::string key_reference(TaskList tasks);

}  // namespace lockstep

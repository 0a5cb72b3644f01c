#pragma once

#include "lockstep/job/detail/task_rules.h"

namespace lockstep {

/// Fills in what one key implies for another, and drops or notes the keys that have no effect.
void derive_implied_keys(CommandLine& invocation, TaskList tasks);

/// Throws InputError when keys contradict each other or the command lacks one that it needs.
void check_job(const Invocation& invocation, TaskList tasks);

// The parts of `check_job` that depend on the job's task.
void check_task_keys(const Job& job, TaskList tasks);
void check_task_metric(const Job& job, TaskList tasks);
void check_task_command(const Job& job, TaskList tasks, Command command);
bool supports(const TaskRules& task, Command command);

/// The first of these keys that is not at its default; empty if there is none.
std::string_view first_changed(const Job& job, const std::vector<std::string_view>& keys);

}  // namespace lockstep

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lockstep/job/detail/task_rules.h"

// Which keys each command reads.

namespace lockstep {

std::string_view command_name(Command command);

/// `key` is a main name.
bool reads_key(Command command, std::string_view key);

/// The command's usage, and only its keys.
std::string help_text(Command command, TaskList tasks);

/// A warning for the flags that the command ignores; empty if there are none. Throws InputError for
/// an input that it would ignore. A job file's keys are exempt, as one file serves all commands.
std::string check_ignored_flags(const CommandLine& invocation);

}  // namespace lockstep

#pragma once

#include <sys/types.h>

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/base/environment.h"

namespace lockstep {

// The program that started this process.

bool started_by_mpirun(const Environment& environment);

/// A launcher offers a way to reach other ranks, and has not said that there are none.
bool may_have_peers(const Environment& environment);

bool runs_on_one_node(const Environment& environment);

/// For a process that finds itself alone: throws InputError if the launcher started others too.
void refuse_separate_worlds(const Environment& environment);

struct Mpirun {
  pid_t process = 0;
  /// Not mpirun itself, but its agent on another node.
  bool is_daemon = false;
  std::vector<std::string> arguments;
};

/// Looks among this process's ancestors.
std::optional<Mpirun> find_mpirun();

/// Makes mpirun exit with 1 if it is on this node and still running after `delay`. Left alone, it
/// waits for word from a host that is cut off until TCP gives up, many minutes later.
void force_mpirun_to_exit(std::chrono::duration<double> delay);

}  // namespace lockstep

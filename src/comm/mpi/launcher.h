#pragma once

#include <sys/types.h>

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/base/environment.h"

namespace lockstep {

// Detection of the launcher (mpirun or srun) that started this process.

bool started_by_mpirun(const Environment& environment);

/// Whether an MPI launcher started this process and the world size is not known to be 1.
bool may_have_peers(const Environment& environment);

bool runs_on_one_node(const Environment& environment);

/// Call when the world size is 1. Throws InputError if the launcher started other processes too.
void reject_unconnected_ranks(const Environment& environment);

struct Mpirun {
  pid_t process = 0;
  /// True for mpirun's daemon (prted or orted) on a remote node.
  bool is_daemon = false;
  std::vector<std::string> arguments;
};

/// Looks among this process's ancestors.
std::optional<Mpirun> find_mpirun();

/// Makes mpirun exit with 1 if it is on this node and still running after `delay`. Otherwise it
/// waits for an unreachable host until TCP times out, many minutes later.
void force_mpirun_to_exit(std::chrono::duration<double> delay);

}  // namespace lockstep

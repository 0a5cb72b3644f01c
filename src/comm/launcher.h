#pragma once

#include <string>
#include <vector>

#include "lockstep/base/environment.h"

namespace lockstep {

// What the environment tells of the program that started this process.

bool started_by_mpirun(const Environment& environment);

/// A launcher offers a way to reach other ranks, and has not said that there are none.
bool may_have_peers(const Environment& environment);

bool runs_on_one_node(const Environment& environment);

/// For a process that finds itself alone: throws InputError if the launcher started others too.
void refuse_separate_worlds(const Environment& environment);

/// Whether the user told mpirun how to bind the ranks. Open MPI 5 passes no trace of its options
/// to them, so this takes mpirun's command line too.
bool asks_for_binding(const std::vector<std::string>& mpirun_arguments,
                      const Environment& environment);

}  // namespace lockstep

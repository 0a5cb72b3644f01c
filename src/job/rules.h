#pragma once

#include "lockstep/job/command_line.h"

namespace lockstep {

/// Fills in what one key implies for another, and drops or notes the keys that have no effect.
void derive_implied_keys(Invocation& invocation);

/// Throws InputError when keys contradict each other or the command lacks one that it needs.
void check_job(const Invocation& invocation);

}  // namespace lockstep

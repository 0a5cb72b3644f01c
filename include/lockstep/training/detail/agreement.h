#pragma once

#include <exception>
#include <functional>
#include <string>

#include "lockstep/comm/world.h"

namespace lockstep {

/// Names the first rank whose value is not rank 0's, as in "rank 2 on node7"; empty if all agree.
/// All ranks call it together.
std::string first_differing_rank(World& world, const std::string& value);

/// Returns if no rank has a `failure`. Otherwise all ranks call `rescue`, and then the failed ranks
/// rethrow while the others wait for the job to end.
void fail_together(World& world, const std::exception_ptr& failure,
                   const std::function<void()>& rescue);

}  // namespace lockstep

#pragma once

#include "lockstep/tasks/task.h"

namespace lockstep {

/// A cross-encoder that was trained under version 1 of the data rules, or is being, keeps getting
/// its pairs as it learned them.
void keep_first_rules_inputs(ModelSource& source, Job& job, Purpose purpose);

}  // namespace lockstep

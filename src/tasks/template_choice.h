#pragma once

#include "lockstep/data/detail/found_layout.h"
#include "lockstep/tasks/task.h"

namespace lockstep {

/// Has the source use its chat template if the job's data calls for that.
void choose_template(data::FoundLayout (*find)(const Job&), const Job& job, ModelSource& source,
                     Purpose purpose);

}  // namespace lockstep

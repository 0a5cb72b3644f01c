#include "lockstep/tasks/task.h"

#include "lockstep/base/error.h"

namespace lockstep {

std::string Task::score_line(std::span<const float> /*prediction*/) const {
  throw Error("this task does not support `train score`");
}

}  // namespace lockstep

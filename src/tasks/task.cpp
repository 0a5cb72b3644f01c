#include "lockstep/tasks/task.h"

#include "lockstep/base/error.h"
#include "lockstep/tasks/causal_lm.h"
#include "lockstep/tasks/cross_encoder.h"

namespace lockstep {

TaskKind task_of(const ModelSource& source) {
  return source.architecture.decoder ? TaskKind::kCausalLm : TaskKind::kCrossEncoder;
}

std::unique_ptr<Task> make_task(const Job& job, ModelSource& source, Purpose purpose) {
  const bool decoder = source.architecture.decoder;
  if (job.task != task_of(source)) {
    throw InputError("{}: a {} model is {}, so it serves only `task: {}`", source.config.source(),
                     source.config.text("model_type"), decoder ? "a decoder" : "an encoder",
                     decoder ? "causal_lm" : "cross_encoder");
  }
  if (decoder) return std::make_unique<CausalLm>(source);
  return std::make_unique<CrossEncoder>(job, source, purpose);
}

}  // namespace lockstep

// Takes a job's flags. Runs its steps with the gradients filled with NaN before each, and prints a
// JSON line for each step from rank 0.

#include <fmt/format.h>

#include <cmath>

#include "lockstep/training/stepper.h"
#include "support/job_probe.h"

namespace lockstep {
namespace {

void probe(Rank& rank, const Job& job, Workload& workload) {
  rank.connect();
  const DistributedSampler sampler(
      *workload.corpus.train,
      {*job.batch.global_batch_size, job.batch.per_device_train_batch_size, job.data.shuffle,
       job.schedule.seed},
      rank.world().size());
  Stepper stepper(rank, workload, job, sampler);
  for (std::int64_t index = 0; index < job.schedule.max_steps; ++index) {
    for (const Parameter& parameter : workload.model->parameters) parameter.gradient.fill_(NAN);
    PreparedStep step = stepper.prepare(index);
    const bool some_rank_is_empty = rank.world().any(step.batches.empty() ? 1 : 0) != 0;
    const StepOutcome outcome =
        stepper.read(stepper.run(std::move(step), job.schedule.learning_rate));
    if (!rank.world().is_root()) continue;
    const nlohmann::json row = {{"loss", outcome.loss},
                                {"grad_norm", outcome.gradient_norm},
                                {"some_rank_is_empty", some_rank_is_empty}};
    fmt::print("{}\n", row.dump());
  }
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) {
  return lockstep::testing::run_job_probe(argc, argv, lockstep::probe);
}

#include "commands.h"
#include "lockstep/base/error.h"
#include "lockstep/tasks/generation.h"
#include "lockstep/training/workload.h"

namespace lockstep {

int run_generate(Rank& rank, Job job) {
  job.task = TaskKind::kCausalLm;
  Workload workload = open_workload(rank, job, Purpose::kInference);
  load_model(workload, rank, job);
  World& world = rank.world();
  if (world.is_root()) {
    print_result(world, generate(*workload.model, workload.ops, workload.source, job,
                                 job.generation.prompt, world.heartbeat()));
  }
  return kExitDone;
}

}  // namespace lockstep

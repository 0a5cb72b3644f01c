#pragma once

#include <cstdio>

#include "lockstep/job/command_line.h"
#include "lockstep/report/console.h"
#include "lockstep/training/workload.h"

#ifdef LOCKSTEP_STAND_IN
#include "support/stand_in/stand_in.h"
#endif

namespace lockstep::testing {

#ifdef LOCKSTEP_STAND_IN
using stand_in::make_accelerator;
#endif

/// The `main` of a probe that takes a job's flags and needs its model and data loaded.
inline int run_job_probe(int argc, char** argv,
                         void (*probe)(Rank&, const Job&, Workload&)) noexcept {
  try {
    start_logging();
    const Environment environment = Environment::of_this_process();
    Job job = parse_command_line(std::vector<std::string>(argv + 1, argv + argc), environment).job;
    World world(environment);
    const auto accelerator = make_accelerator();
    Rank rank(world, *accelerator, job.hardware, environment);
    Workload workload = open_workload(rank, job, Purpose::kTraining);
    load_data(workload, rank, job);
    load_model(workload, rank, job);
    probe(rank, job, workload);
    return 0;
  } catch (const std::exception& error) {
    std::fputs(error.what(), stderr);
    return 1;
  }
}

}  // namespace lockstep::testing

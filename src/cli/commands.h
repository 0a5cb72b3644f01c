#pragma once

#include <exception>
#include <string_view>

#include "lockstep/base/stopwatch.h"
#include "lockstep/job/detail/task_rules.h"
#include "lockstep/training/rank.h"

// Every rank runs the command; each returns the exit code.

namespace lockstep {

int run_train(Rank& rank, Job job, Stopwatch since_start);
int run_eval(Rank& rank, Invocation invocation);
int run_score(Rank& rank, Invocation invocation);
int run_generate(Rank& rank, Job job);
int run_preview(Rank& rank, Job job);
int run_tokenize(World& world, const Job& job, const Environment& environment);
int run_compare(const World& world, const CommandLine& invocation);
int run_doctor(Rank& rank, Accelerator& accelerator);

/// Ends the job on all ranks with that error's message, and then `afterword`.
[[noreturn]] void fail(World& world, const std::exception& error,
                       const std::string& afterword = "");

/// Writes a line to stdout, from rank 0 only.
void print_result(const World& world, std::string_view line);

}  // namespace lockstep

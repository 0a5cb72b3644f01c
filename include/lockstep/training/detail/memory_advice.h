#pragma once

#include <exception>
#include <functional>
#include <string>

#include "lockstep/training/workload.h"

namespace lockstep {

enum class MemoryUse {
  kModel,  // The weights, and in training their gradients and the optimizer's state.
  kStep,
  kEvaluation,
  kGeneration,
};

/// What decides whether a key would help, besides the job.
struct MemoryFacts {
  bool trains = true;
  int ranks = 1;
  bool could_use_bf16 = false;
  bool frozen_in_fp32 = false;
};

MemoryFacts memory_facts(const Rank& rank, const Workload& workload);

/// Only the keys that would lower that use, and that the job has not set already.
std::string memory_advice(MemoryUse use, const Job& job, const MemoryFacts& facts);

bool is_out_of_memory(const std::exception& error);

/// Runs `work`, and turns running out of memory into an Error with that advice.
void with_memory_advice(MemoryUse use, const Job& job, const MemoryFacts& facts,
                        const std::function<void()>& work);

}  // namespace lockstep

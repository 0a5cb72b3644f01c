#pragma once

#include "lockstep/training/plan.h"

// The lines that a run's plan and `train plan` share.

namespace lockstep {

std::string plan_line(std::string_view topic, std::string_view text);
std::string model_lines(const Job& job, const ModelSource& source, const Parameters& parameters);
std::string sharding_line(const Architecture& model, const Job& job, int ranks);
std::string global_batch_line(const Job& job, std::int64_t global_batch_size, int ranks);

}  // namespace lockstep

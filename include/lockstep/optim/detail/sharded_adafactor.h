#pragma once

#include <functional>

#include "lockstep/optim/optimizer.h"

namespace lockstep {

/// Sums a flat fp32 tensor over the ranks, in place.
using SumOverRanks = std::function<void(const at::Tensor&)>;

/// Adafactor for weights that no rank holds whole. Every rank keeps all of its small state.
std::unique_ptr<Optimizer> make_sharded_adafactor(const OptimizerSettings& settings,
                                                  const Parameters& parameters,
                                                  const Sharding& sharding, SumOverRanks sum);

}  // namespace lockstep

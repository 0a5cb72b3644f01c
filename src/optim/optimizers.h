#pragma once

#include "lockstep/optim/optimizer.h"

namespace lockstep {

std::unique_ptr<Optimizer> make_adamw(const OptimizerSettings& settings,
                                      const Parameters& parameters, const Sharding& sharding,
                                      const Ops& ops);
std::unique_ptr<Optimizer> make_adafactor(const OptimizerSettings& settings,
                                          const Parameters& parameters, const Ops& ops);

}  // namespace lockstep

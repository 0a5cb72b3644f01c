#pragma once

#include "lockstep/optim/optimizer.h"

namespace lockstep {

std::unique_ptr<Optimizer> make_adamw(const OptimizerSettings& settings,
                                      const Parameters& parameters, const Sharding& sharding,
                                      const Ops& ops);
std::unique_ptr<Optimizer> make_adafactor(const OptimizerSettings& settings,
                                          const Parameters& parameters, const Ops& ops);

/// `count` elements from the start of a piece that this rank owns, in the flat buffers or in the
/// parameter's shards.
WeightShard own_views(const Parameters& parameters, const Parameter& parameter, const Piece& piece,
                      std::int64_t count);

}  // namespace lockstep

#pragma once

#include <cstdint>

#include "lockstep/models/loading.h"

namespace lockstep {

/// Sums over the fp32 values that a rank has loaded, before any rounding. `whole` plus every rank's
/// `own_shards` depends neither on how the weights are held nor on the number of ranks.
struct WeightDigest {
  /// Of the tensors that every rank reads in full.
  std::uint64_t whole = 0;
  /// Of this rank's shards of the others.
  std::uint64_t own_shards = 0;
  /// Of a few values from each of those, the same on every rank.
  std::uint64_t samples = 0;
};

/// `load_parameters`. It reads only what this rank holds, so for a model that is not allocated it
/// checks the names and shapes alone.
WeightDigest load_held_parameters(const Model& model, const ModelSource& source, std::uint64_t seed,
                                  const Heartbeat& heartbeat);

}  // namespace lockstep

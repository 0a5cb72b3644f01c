#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "lockstep/data/dataset.h"

namespace lockstep::data {

/// Divides `total` in proportion to the weights. With `most`, none gets more than its entry there,
/// and the others share what it cannot take.
std::vector<std::int64_t> apportion(std::int64_t total, std::vector<double> weights,
                                    std::span<const std::int64_t> most = {});

/// The parts' examples, one part after another. With weights, it has a mixture, and its totals of
/// tokens are an epoch's. An example draws only on others of its own part.
std::shared_ptr<const Dataset> concatenate(std::vector<std::shared_ptr<const Dataset>> parts,
                                           const std::vector<double>& weights);

/// The example at a position of an epoch, which lists each source's draws in turn. A source goes on
/// where the last epoch left off, and repeats no example before it has given all the others.
/// Without a key, it gives them in their order. Checkpoints depend on the values.
std::int64_t draw_from(std::span<const MixedSource> mixture, std::int64_t epoch,
                       std::int64_t position, std::optional<std::uint64_t> key);

}  // namespace lockstep::data

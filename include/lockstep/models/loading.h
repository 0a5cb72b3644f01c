#pragma once

#include <cstdint>
#include <optional>

#include "lockstep/models/model.h"
#include "lockstep/models/source.h"

namespace lockstep {

/// Fills allocated parameters from the source's weights, or from the seed for a model from scratch,
/// a new head and adapters. Any other tensor that is missing or has the wrong shape is an
/// InputError.
void load_parameters(const Model& model, const ModelSource& source, std::uint64_t seed,
                     const Heartbeat& heartbeat);

/// Whether the weights hold a token head that differs from their embeddings.
bool stores_separate_head(const ModelSource& source);

/// How many labels the stored classifier has; empty for a plain encoder.
std::optional<std::int64_t> stored_labels(const ModelSource& source);

}  // namespace lockstep

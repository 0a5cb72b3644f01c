#pragma once

#include "lockstep/models/source.h"

// Looks into a source's weights without loading them.

namespace lockstep {

struct FoundTensor {
  const Weights* file = nullptr;
  const TensorInfo* info = nullptr;

  explicit operator bool() const { return info != nullptr; }
};

/// The base model's tensor for a parameter's name, which older checkpoints spell in other ways.
/// Null if there is none.
const TensorInfo* find_in_base(const ModelSource& source, const std::string& name);

/// The tensor that a parameter is loaded from: an adapter's copy, or the base model's.
FoundTensor find_stored(const ModelSource& source, const std::string& name);

/// Whether the head's row for that token looks as if pretraining never saw it: far shorter than the
/// others, or the same as its neighbour's.
bool head_row_is_untrained(const ModelSource& source, TokenId token);

}  // namespace lockstep

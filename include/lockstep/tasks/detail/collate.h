#pragma once

#include "lockstep/tasks/task.h"

// Batches of examples with any number of sequences. Both fill in `Batch::example_offsets`.

namespace lockstep {

/// For the token head: an output row for each target token, with that token's id as its target.
Batch collate_next_tokens(std::span<const KeyedExample> examples, const Model& model);

/// For the classifier: an output row for each sequence, with its label as the target.
Batch collate_labels(std::span<const KeyedExample> examples, const Model& model);

}  // namespace lockstep

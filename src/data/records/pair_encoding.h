#pragma once

#include "lockstep/data/detail/layout.h"

// What the layouts of a classifier share.

namespace lockstep::data {

/// The job's `max_length`, or the model's limit, checked against a pair's special tokens.
std::int64_t pair_max_length(std::optional<std::int64_t> max_length, const EncoderContext& context);

/// Sets the sequence's label to a number, or else to a name.
void read_label(EncodedSequence& sequence, const Record& record, std::size_t cell);

}  // namespace lockstep::data

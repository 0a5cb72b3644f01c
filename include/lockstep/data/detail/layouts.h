#pragma once

#include "lockstep/data/detail/layout.h"
#include "lockstep/job/job.h"

// The layouts that tasks can share.

namespace lockstep::data {

/// Running text, a text per record, or with `prompt_column` a prompt and its response. Records
/// start with BOS if the tokenizer adds one, or with `force_bos`.
Layout text_layout(const TextSettings& settings, bool force_bos);

/// Two texts, a label, and a group where the settings name its column.
Layout labelled_pair_layout(const PairSettings& settings, std::optional<std::int64_t> max_length);

/// Two texts, for scoring.
Layout unlabelled_pair_layout(const PairSettings& settings, std::optional<std::int64_t> max_length);

}  // namespace lockstep::data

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

/// One text, and if it is `labelled`, its class.
Layout single_text_layout(const TextSettings& text, const std::string& label_column, bool labelled);

/// A query with its positives and negatives, with a list of labelled documents, or with one
/// labelled document. An example is a query's pairs, and its `targets` are the loss's.
/// `largest_step` is the most examples in a step, if that is known.
Layout ranking_layout(const PairSettings& settings, PairLoss loss,
                      std::optional<std::int64_t> max_length,
                      std::optional<std::int64_t> largest_step);

}  // namespace lockstep::data

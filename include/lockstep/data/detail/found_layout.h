#pragma once

#include "lockstep/data/detail/layout.h"

// The layouts that a job's keys and the first record of its data select.

namespace lockstep::data {

enum class TemplateUse { kNo, kIfThereIsOne, kYes };

struct FoundLayout {
  Layout layout;
  TemplateUse template_use = TemplateUse::kNo;
  /// Whether it trains on answers to prompts.
  bool has_prompts = false;
};

/// Data that cannot be read gets the text layout, whose reader says what is wrong with it.
FoundLayout find_language_layout(const Job& job);
FoundLayout find_preference_layout(const Job& job);

struct FoundPairLayout {
  Layout layout;
  /// Set if the examples are a query's lists, and not labelled pairs: the loss for them.
  std::optional<PairLoss> list_loss;
};

/// What release 0.1.0 read as labelled pairs stays so, unless the job names a ranking loss. Throws
/// InputError if the data lacks what the job's loss needs.
FoundPairLayout find_pair_layout(const Job& job);

/// Whether the first record of `input_file`, or else of the job's data, is one text and no pair.
bool holds_single_texts(const Job& job);

}  // namespace lockstep::data

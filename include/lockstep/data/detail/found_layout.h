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

}  // namespace lockstep::data

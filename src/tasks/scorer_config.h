#pragma once

#include <string>
#include <vector>

#include "lockstep/models/source.h"
#include "pair_losses.h"

// What a classifier's config tells transformers and sentence-transformers about its outputs.

namespace lockstep {

/// What transformers calls a class that has no name.
std::string default_label_name(std::int64_t index);
/// Empty where the classes have no names of their own.
std::vector<std::string> read_label_names(const ModelConfig& config, std::int64_t labels);
void write_label_names(ModelConfig& config, std::int64_t labels,
                       const std::vector<std::string>& names);

bool is_regression(const ModelConfig& config);
/// Whether sentence-transformers puts this model's logits through a sigmoid.
bool scores_with_sigmoid(const ModelSource& source, std::int64_t labels);
/// Replaces whatever the base model said with what suits the loss.
void write_scoring(ModelConfig& config, const PairLossSpec& loss);

/// Whether `write_text_classification` has written it.
bool is_text_classifier(const ModelConfig& config);
bool is_multi_label(const ModelConfig& config);
void write_text_classification(ModelConfig& config);

}  // namespace lockstep

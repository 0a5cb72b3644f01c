#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lockstep/models/architecture.h"
#include "lockstep/models/config.h"

namespace lockstep {

struct Family {
  std::string_view model_type;
  /// The transformers class that loads the saved model.
  std::string_view class_name;
  /// A JSON object: what transformers assumes for keys that a config leaves out.
  std::string defaults;
  /// What the job's `dropout` overrides.
  std::vector<std::string> dropout_keys;
  /// May add keys that follow from the others.
  Architecture (*describe)(ModelConfig& config);
  /// A decoder's class with a classifier, where its name does not follow from `class_name`.
  std::string_view classifier_class{};
  /// A last token that the family's tokenizers have and its embeddings lack, as no text needs it.
  std::string_view spare_token{};
};

/// By the config's `model_type`. Throws InputError listing the families there are.
Family find_family(const ModelConfig& config);

}  // namespace lockstep

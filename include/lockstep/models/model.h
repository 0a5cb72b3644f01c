#pragma once

#include <optional>

#include "lockstep/models/heads.h"
#include "lockstep/models/transformer.h"

namespace lockstep {

/// A body and the one head that its architecture calls for. It holds no memory until its
/// parameters are allocated.
struct Model {
  explicit Model(Architecture described)
      : architecture(std::move(described)),
        parameters(architecture.lora ? std::optional(architecture.lora->frozen_dtype)
                                     : std::nullopt),
        body(parameters, architecture) {
    if (!architecture.decoder) {
      parameters.stop_freezing();
      classifier.emplace(parameters, architecture);
    } else if (architecture.tied_head) {
      token_head.emplace(body.token_table());
    } else {
      token_head.emplace(parameters.add(architecture.names.head_output + ".weight",
                                        {architecture.vocabulary, architecture.hidden},
                                        ParameterRole::kVocabulary, architecture.init_std));
    }
  }
  // The layers point into `parameters`.
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;
  ~Model() = default;

  [[nodiscard]] at::Device device() const { return parameters.values().device(); }

  Architecture architecture;
  Parameters parameters;
  Transformer body;
  std::optional<TokenHead> token_head;
  std::optional<ClassifierHead> classifier;
};

}  // namespace lockstep

#pragma once

#include <optional>

#include "lockstep/models/heads.h"
#include "lockstep/models/transformer.h"

namespace lockstep {

/// A body, and the one head that `Architecture::head_kind` names. It holds no memory until its
/// parameters are allocated.
struct Model {
  explicit Model(Architecture described);
  // The layers point into `parameters`.
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;
  ~Model() = default;

  /// The CPU, until then.
  [[nodiscard]] at::Device device() const {
    return parameters.values().defined() ? parameters.values().device() : at::kCPU;
  }

  Architecture architecture;
  Parameters parameters;
  Transformer body;
  std::optional<TokenHead> token_head;
  std::optional<ClassifierHead> classifier;
};

}  // namespace lockstep

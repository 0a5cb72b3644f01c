#pragma once

#include <string>

#include "lockstep/models/architecture.h"
#include "lockstep/models/config.h"

// transformers 5 keeps RoPE's settings in `rope_parameters`. transformers 4 has the base in a key
// of the family's own, and the rest in `rope_scaling`. These functions read either, and add the
// older keys to the config, so that both versions load the saved model.

namespace lockstep::families {

struct RopeKeys {
  std::string base = "rope_theta";
  /// The share of a head that is rotated. Empty for a family that rotates all of it.
  std::string share{};
  /// Phi-3 once called LongRoPE `su` and `yarn`.
  bool old_longrope_names = false;
};

/// Sets the model's one table.
void read_rope(Architecture& model, ModelConfig& config, const RopeKeys& keys = {});

/// Sets table 0 for the global layers, and table 1 for the sliding ones. `rope_scaling` applies to
/// those only if `scales_both`.
void read_global_and_local_rope(Architecture& model, ModelConfig& config,
                                const std::string& global_base, const std::string& local_base,
                                bool scales_both);

}  // namespace lockstep::families

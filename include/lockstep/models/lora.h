#pragma once

#include <string>

#include "lockstep/models/source.h"

namespace lockstep {

/// Gives the source's architecture the job's adapters, if it has any. Throws InputError for a
/// target that names no layer.
void apply_lora(ModelSource& source, const Job& job);

/// The type that `apply_lora` holds the frozen matrices in.
at::ScalarType choose_frozen_dtype(const ModelSource& source, const Job& job);

/// The `adapter_config.json` with which PEFT loads those adapters.
std::string peft_config(const Architecture& model, const ModelSettings& settings);

}  // namespace lockstep

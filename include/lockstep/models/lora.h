#pragma once

#include <string>

#include "lockstep/models/source.h"

namespace lockstep {

/// Adds the LoRA adapters, if any, to the source's architecture. Throws InputError for a target
/// that names no layer.
void apply_lora(ModelSource& source, const LoraSettings& settings, bool bf16);
inline void apply_lora(ModelSource& source, const Job& job) {
  apply_lora(source, job.lora, job.hardware.bf16);
}

/// The dtype that `apply_lora` holds the frozen matrices in.
at::ScalarType choose_frozen_dtype(const ModelSource& source, const LoraSettings& settings,
                                   bool bf16);

/// The `adapter_config.json` with which PEFT loads those adapters.
std::string peft_config(const Architecture& model, const ModelSettings& settings);

}  // namespace lockstep

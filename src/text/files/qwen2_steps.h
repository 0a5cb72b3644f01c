#pragma once

#include "definition.h"

// The pipeline of transformers' Qwen2Tokenizer.
namespace lockstep::text {

/// Sets the normalizer and the pre-tokenizer.
void set_qwen2_steps(Definition& definition, bool add_prefix_space);

/// Makes `definition` what Qwen2Tokenizer builds from its saved files, and says whether that
/// changed it. One that is not byte-level BPE would not work, so it stays as it is, with a warning.
bool impose_qwen2_steps(Definition& definition);

}  // namespace lockstep::text

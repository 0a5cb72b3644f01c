#pragma once

#include "lockstep/job/job.h"
#include "lockstep/models/architecture.h"
#include "lockstep/models/config.h"

// The config's fields that transformers reads for every family.

namespace lockstep {

/// Throws InputError for one that would make transformers compute another model than `model`.
void check_common_fields(const ModelConfig& config, const Architecture& model,
                         bool trust_remote_code);

/// Removes those that point to files which a saved model lacks.
void drop_file_references(ModelConfig& config);

}  // namespace lockstep

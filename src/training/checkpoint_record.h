#pragma once

#include "lockstep/training/checkpoint.h"

namespace lockstep {

inline constexpr const char* kRecordFile = "checkpoint.json";

/// The content of that file.
std::string checkpoint_record(const Checkpoint& checkpoint);

}  // namespace lockstep

#pragma once

#include "lockstep/training/checkpoint.h"

namespace lockstep {

inline constexpr const char* kRecordFile = "checkpoint.json";

/// The content of that file.
std::string checkpoint_record(const Checkpoint& checkpoint);

/// `read_checkpoint`, without verifying the other files.
std::variant<Checkpoint, DamagedCheckpoint> read_checkpoint_record(const fs::path& folder);

}  // namespace lockstep

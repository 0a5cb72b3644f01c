#pragma once

#include "lockstep/base/environment.h"
#include "lockstep/base/heartbeat.h"
#include "lockstep/job/command_line.h"

namespace lockstep::data {

/// `train plan` reads or downloads training data only if it has no more text than this.
inline constexpr std::int64_t kMostBytesPlanned = std::uint64_t{64} << 20U;

/// Fetches the splits of `dataset_name` that the command reads, and sets `train_file` and the like
/// to their files. A key that the job sets stays. Throws InputError.
void open_named_dataset(Job& job, Command command, const Environment& environment,
                        const Heartbeat& heartbeat);

}  // namespace lockstep::data

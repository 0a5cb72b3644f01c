#pragma once

#include "lockstep/base/files.h"

namespace lockstep {

// The files of unfinished downloads, beside their blobs. Each has one writer ever, so that no
// failure of a lock can damage a blob.

/// Creates a file for this process alone, holding the longest of the blob's earlier downloads, if
/// there is one. The earlier ones are removed.
fs::path take_over_incomplete(const fs::path& blob, const Heartbeat& heartbeat);

fs::path lease_of(const fs::path& blob);

/// Removes the downloads and leases whose blob is complete, or which nobody touched for a week.
void remove_abandoned(const fs::path& blobs);

}  // namespace lockstep

#pragma once

#include <cstdint>
#include <string_view>

// The trace is a file per process in the folder NULL_GPU_TRACE. A line has a kind, a name, a count
// and an amount, with tabs between them.
namespace null_gpu {

/// For events whose order matters.
void record(std::string_view kind, std::string_view name, std::int64_t amount = 0);
/// For frequent ones, which get one line per step.
void tally(std::string_view kind, std::string_view name, std::int64_t amount = 0);

/// `kind` is kernel, product or copy.
void note_launch(std::string_view kind, std::string_view name, std::int64_t amount = 0);
/// The host would have waited for the device here.
void note_blocking(std::string_view call);
void note_refusal(std::string_view call, std::string_view reason);

template <class Status>
Status refuse(Status status, std::string_view call, std::string_view reason) {
  note_refusal(call, reason);
  return status;
}

}  // namespace null_gpu

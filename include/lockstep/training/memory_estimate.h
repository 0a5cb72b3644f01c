#pragma once

#include <cstdint>
#include <string>

#include "lockstep/job/job.h"
#include "lockstep/models/model.h"

namespace lockstep {

/// Bytes on one rank's device, for its largest possible micro-batch.
struct MemoryEstimate {
  std::int64_t weights = 0, gradients = 0, optimizer = 0, activations = 0;
  /// For weights that are being gathered, gradients that are being reduced, and cuBLAS.
  std::int64_t buffers = 0;

  [[nodiscard]] std::int64_t total() const {
    return weights + gradients + optimizer + activations + buffers;
  }
};

MemoryEstimate estimate_memory(const Model& model, const Job& job, int ranks,
                               std::int64_t micro_batch_tokens);

/// The keys to try, leaving out those that the job has set already.
std::string memory_advice(const Job& job);

}  // namespace lockstep

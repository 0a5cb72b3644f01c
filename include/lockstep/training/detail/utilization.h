#pragma once

#include <optional>

#include "lockstep/comm/device_choice.h"
#include "lockstep/models/batch.h"

// The two sides of MFU, the share of a GPU's peak FLOP/s that training reaches.

namespace lockstep {

/// FLOP/s of dense matmuls that accumulate in fp32, as NVIDIA publishes them.
struct PeakRates {
  /// `tf32` is 0 on a GPU without it.
  double fp32, tf32, half;

  [[nodiscard]] double of(const HardwareSettings& settings) const {
    if (settings.bf16 || settings.fp16) return half;
    return settings.tf32 ? tf32 : fp32;
  }
};

/// Empty for a GPU that the table lacks, and for a MIG instance.
std::optional<PeakRates> peak_rates(const Gpu& gpu);

/// The scores that one head of a sequence computes, if it skips the masked ones.
double visible_scores(double length, const AttentionSpec& attention);

/// The FLOPs of the matmuls that the batch's gradients need, attention's included. Padding, masked
/// scores, recomputation, frozen weights' gradients and LoRA's small matmuls do not count.
double training_flops(const Architecture& model, const Batch& batch);
/// The same for these sequences, and that many rows that reach the head.
double training_flops(const Architecture& model, const Sequences& sequences,
                      std::int64_t output_rows);

}  // namespace lockstep

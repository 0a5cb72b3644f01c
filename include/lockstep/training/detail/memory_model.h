#pragma once

#include "lockstep/training/detail/weight_layout.h"
#include "lockstep/training/memory_estimate.h"

namespace lockstep {

/// The largest micro-batch.
struct PassSize {
  std::int64_t tokens = 0;
  /// If every sequence were as long as the longest.
  std::int64_t padded_tokens = tokens;
  std::int64_t longest = tokens;
};

/// What a job allocates on one rank's device, computed from shapes alone.
class MemoryModel {
 public:
  /// A `compute_capability` of 0 stands for an H100's.
  MemoryModel(const Architecture& architecture, const Job& job, int ranks, bool on_cpu,
              int compute_capability = 0);

  [[nodiscard]] MemoryEstimate training(PassSize pass) const;
  /// What evaluating a batch takes in place of `activations`.
  [[nodiscard]] std::int64_t evaluation(std::int64_t batch_tokens) const;
  [[nodiscard]] const WeightLayout& layout() const { return layout_; }

 private:
  /// Bytes for each token.
  struct BlockBytes {
    /// Kept for the backward pass.
    std::int64_t saved = 0;
    /// Alive besides those at the peak of each direction.
    std::int64_t forward = 0, backward = 0;
  };

  [[nodiscard]] MemoryEstimate state() const;
  [[nodiscard]] BlockBytes block_bytes(std::int64_t layer) const;
  /// The peak of attention's backward pass on a GPU, less what the block has freed by then.
  [[nodiscard]] std::int64_t attention_bytes(std::int64_t layer, PassSize pass) const;
  [[nodiscard]] std::int64_t adapter_bytes(const LayerSpec& layer) const;
  [[nodiscard]] std::int64_t head_bytes(std::int64_t tokens) const;
  /// A block's frozen matrices, where they are dequantized or cast for its matmuls.
  [[nodiscard]] std::int64_t converted_block_bytes() const;

  const Job* job_;
  Model model_;
  WeightLayout layout_;
  /// The size of an element in matmuls.
  std::int64_t operand_;
  bool uses_flash_;
};

}  // namespace lockstep

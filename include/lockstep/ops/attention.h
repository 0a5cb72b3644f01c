#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <vector>

#include "lockstep/ops/dropout.h"

namespace lockstep {

/// Sequence boundaries in a packed batch (FlashAttention's `cu_seqlens`): sequence i is rows
/// offsets[i] to offsets[i + 1].
struct Sequences {
  Sequences() = default;
  Sequences(std::vector<std::int32_t> row_offsets, at::Device device);

  [[nodiscard]] std::int64_t count() const { return std::ssize(offsets) - 1; }
  [[nodiscard]] std::int64_t length(std::int64_t i) const { return offsets[i + 1] - offsets[i]; }

  std::vector<std::int32_t> offsets;
  at::Tensor device_offsets;
  std::int64_t longest = 0;
};

struct AttentionProblem {
  /// [rows, heads, head size]. Rows may be strided, as in a fused QKV projection. For grouped-query
  /// attention (GQA), `k` and `v` have fewer heads, each shared by consecutive query heads.
  at::Tensor q, k, v;
  const Sequences* queries = nullptr;
  const Sequences* keys = nullptr;
  double scale = 1;
  /// Masks later keys. With fewer queries than keys, the queries are the sequence's last positions.
  bool causal = false;
  /// With `causal`, the sliding window: how many keys a query sees, its own included; 0 for all.
  std::int64_t window = 0;
  /// Has one row key per query row.
  DropoutMask dropout;
  /// Seeds the fused GPU kernels, which generate their own dropout mask.
  std::uint64_t fused_dropout_seed = 0;
  /// Without `causal`, local attention: a query sees the keys at most this far away; 0 for all.
  std::int64_t reach = 0;
  /// With `causal`, unless 0: a scaled score s becomes soft_cap tanh(s / soft_cap).
  double soft_cap = 0;
};

struct AttentionResult {
  /// Contiguous, shaped like q.
  at::Tensor output;
  /// Tensors saved for this implementation's backward pass.
  std::vector<at::Tensor> saved;
};

/// Output tensors for the gradients, shaped like q, k and v. Their rows may be strided too.
struct AttentionGradients {
  at::Tensor q, k, v;
};

struct AttentionOp {
  AttentionResult (*forward)(const AttentionProblem& problem);
  void (*backward)(const AttentionProblem& problem, const AttentionResult& result,
                   const at::Tensor& d_output, const AttentionGradients& gradients);
};

/// For kernels without GQA: repeats each key or value head, like transformers' `repeat_kv`.
at::Tensor repeat_heads(const at::Tensor& grouped, std::int64_t heads);
/// The backward pass of `repeat_heads`: sums each group's gradients into `grouped`.
void sum_groups(const at::Tensor& grouped, const at::Tensor& repeated);

namespace reference {
AttentionOp attention();
}
namespace cpu {
AttentionOp attention();
}
namespace gpu {
/// Half precision on sm80 and later.
AttentionOp flash_attention();
/// For fp32, and for older GPUs.
AttentionOp efficient_attention();
/// For a soft cap, which neither of those kernels has.
AttentionOp capped_attention();
}  // namespace gpu

}  // namespace lockstep

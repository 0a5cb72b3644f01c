#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <vector>

#include "lockstep/ops/dropout.h"

namespace lockstep {

/// Where sequences lie among packed rows: sequence i is rows offsets[i] to offsets[i + 1].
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
  /// [rows, heads, head size]. Rows may be strided, as in a fused projection. `k` and `v` may have
  /// fewer heads, each serving a group of consecutive query heads.
  at::Tensor q, k, v;
  const Sequences* queries = nullptr;
  const Sequences* keys = nullptr;
  double scale = 1;
  /// A sequence's queries stand for its last positions, and see no later key.
  bool causal = false;
  /// With `causal`, how many keys a query sees, its own included; 0 for all.
  std::int64_t window = 0;
  /// Its row keys are those of the queries.
  DropoutMask dropout;
  /// Seeds the fused GPU kernels, which draw a mask of their own.
  std::uint64_t fused_dropout_seed = 0;
};

struct AttentionResult {
  /// Contiguous, shaped like q.
  at::Tensor output;
  /// What this implementation's backward pass needs.
  std::vector<at::Tensor> saved;
};

/// Where the gradients go; shaped like q, k and v, and strided as they may be.
struct AttentionGradients {
  at::Tensor q, k, v;
};

struct AttentionOp {
  AttentionResult (*forward)(const AttentionProblem& problem);
  void (*backward)(const AttentionProblem& problem, const AttentionResult& result,
                   const at::Tensor& d_output, const AttentionGradients& gradients);
};

/// For kernels without groups: keys or values with each head repeated for its group.
at::Tensor repeat_heads(const at::Tensor& grouped, std::int64_t heads);
/// The reverse, for their gradients.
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
/// fp32, and older cards.
AttentionOp efficient_attention();
}  // namespace gpu

}  // namespace lockstep

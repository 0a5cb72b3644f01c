#pragma once

#include "lockstep/ops/activation.h"
#include "lockstep/ops/adamw.h"
#include "lockstep/ops/attention.h"
#include "lockstep/ops/cross_entropy.h"
#include "lockstep/ops/detail/fused_ops.h"
#include "lockstep/ops/dropout.h"
#include "lockstep/ops/matmul.h"
#include "lockstep/ops/norm.h"
#include "lockstep/ops/rotary.h"

namespace lockstep {

/// One implementation of each op. `reference` is plain ATen for any device, and `cpu` is our CPU
/// kernels. `gpu` and `cuda` call our CUDA kernels, or ATen's fused ones.
struct Ops {
  MatmulOp* matmul = nullptr;
  ActivationOp activation{};
  DropoutOp* dropout = nullptr;
  AttentionOp attention{};
  CrossEntropyOp* cross_entropy = nullptr;
  AdamWOp* adamw = nullptr;
  AdamW8bitOp* adamw_8bit = nullptr;
  NormOp norm{};
  RotaryOp* rotary = nullptr;
  FusedOps fused{};

  /// The fused ops that layers and optimizers call. Where a caller has overridden a simple op, the
  /// fused op that covers it is replaced by its unfused version, so the override takes effect.
  [[nodiscard]] FusedOps fused_in_use() const;
};

/// The device, dtype and model features that the ops are chosen and checked for.
struct OpsTarget {
  at::Device device = at::kCPU;
  /// 80 for sm80.
  int compute_capability = 0;
  at::ScalarType dtype = at::kFloat;
  std::int64_t head_size = 64;
  bool causal = true;
  /// A sliding window if `causal`, else local attention.
  bool windowed = false;
  bool attention_dropout = false;
  bool quantized_state = false;
  bool grouped_keys = false;
  bool rms_norm = false;
  bool rotary = false;
  /// The model's dimensions, since a kernel's code path can depend on them. `key_heads` applies
  /// only with `grouped_keys` (grouped-query attention).
  std::int64_t hidden = 50, intermediate = 300, heads = 4, key_heads = 2, vocabulary = 2501;
  Activation activation = Activation::kSilu;
  bool gated_mlp = true;
  bool qk_norm = false;
  bool adafactor = false;
  bool nf4 = false;
  /// Whether LayerNorm lacks its bias, and whether Q, K and V are interleaved head by head.
  bool unbiased_norm = false, interleaved_heads = false;
  /// How many of a head's elements RoPE leaves alone.
  std::int64_t unrotated = 0;
  /// Soft caps on attention's scores, and on the token head's logits.
  bool capped_scores = false, capped_logits = false;
};

Ops reference_ops();
Ops fast_ops(const OpsTarget& target);

/// Whether a GPU target uses FlashAttention rather than the memory-efficient kernel.
bool suits_flash_attention(const OpsTarget& target);

}  // namespace lockstep

#pragma once

#include "lockstep/ops/attention.h"
#include "lockstep/ops/detail/gradient_slot.h"
#include "lockstep/ops/rotary.h"

// The work between the QKV projection and attention. Forward: QK-norm and RoPE, if the model has
// them. Backward also copies dq, dk and dv into one matrix, and computes the bias gradients.

namespace lockstep {

struct Ops;

/// [rows, heads, head size]. Rows are contiguous; with RoPE, only heads have to be.
using Qkv = AttentionGradients;

/// QK-norm over each head: disabled without a weight, and RMSNorm without a bias.
struct HeadNorm {
  at::Tensor weight, bias;
};

struct QkvProblem {
  Qkv projected;
  /// Undefined for a model without RoPE, which has no QK-norm either.
  RotaryAngles angles;
  HeadNorm query_norm, key_norm;
  double epsilon = 0;

  [[nodiscard]] bool has_rope() const { return angles.cosines.defined(); }
  [[nodiscard]] bool has_norm() const { return query_norm.weight.defined(); }
};

struct QkvSlots {
  struct Part {
    GradientSlot bias, norm_weight, norm_bias;
  };
  Part q, k, v;
};

struct QkvOp {
  /// Works in place, unless there is a QK-norm, whose backward pass needs its input.
  Qkv (*forward)(const Ops& ops, const QkvProblem& problem);
  /// `from` holds the gradients w.r.t. attention's inputs, and may be overwritten. `to` receives
  /// the gradients w.r.t. `projected`. The two may alias.
  void (*backward)(const Ops& ops, const QkvProblem& problem, const Qkv& from, const Qkv& to,
                   const QkvSlots& slots);
};

namespace composed {
QkvOp qkv();
}
namespace cpu {
QkvOp qkv();
}
namespace gpu {
QkvOp qkv();
}

}  // namespace lockstep

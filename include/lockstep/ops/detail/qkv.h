#pragma once

#include "lockstep/ops/attention.h"
#include "lockstep/ops/detail/gradient_slot.h"
#include "lockstep/ops/rotary.h"

// All that lies between the QKV projection and attention: QK-norm and RoPE, where a model has them,
// and on the way back the copies of dq, dk and dv into one matrix, and the biases' gradients.

namespace lockstep {

struct Ops;

/// [rows, heads, head size], with dense rows.
using Qkv = AttentionGradients;

/// A norm over each head. Without a weight there is none, and without a bias it is RMSNorm.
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
  /// From the gradients by attention's inputs, which it may overwrite, to those by `projected`. The
  /// two may be the same tensors.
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

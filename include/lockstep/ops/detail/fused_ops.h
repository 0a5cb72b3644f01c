#pragma once

#include "lockstep/ops/detail/capped_cross_entropy.h"
#include "lockstep/ops/detail/mlp_activation.h"
#include "lockstep/ops/detail/multi_tensor.h"
#include "lockstep/ops/detail/nf4.h"
#include "lockstep/ops/detail/qkv.h"
#include "lockstep/ops/detail/residual_norm.h"

namespace lockstep {

/// Like `AttentionOp::backward`, but returns new contiguous tensors. That saves three copies where
/// a kernel allocates its results anyway.
using AttentionGradientsOp = AttentionGradients(const AttentionProblem& problem,
                                                const AttentionResult& result,
                                                const at::Tensor& d_output);

/// Ops that do the work of several simple ops in one pass. The defaults (`composed::`) are unfused:
/// they call the simple ops in the `Ops` that they are given. Given the reference ops, they are the
/// reference implementation.
struct FusedOps {
  ResidualNormOp residual_norm = composed::residual_norm();
  MlpActivationOp mlp_activation = composed::mlp_activation();
  QkvOp qkv = composed::qkv();
  SquaredNormOp* squared_norm = composed::squared_norm;
  MultiAdamWOp* multi_adamw = composed::multi_adamw;
  AdafactorOp* adafactor = composed::adafactor;
  /// May be null.
  AttentionGradientsOp* attention_gradients = nullptr;
  DequantizeNf4Op* dequantize_nf4 = reference::dequantize_nf4;
  CappedCrossEntropyOp* capped_cross_entropy = composed::capped_cross_entropy;

  /// The simple ops that these fused ops replace, so that `Ops::fused_in_use` can tell when a
  /// caller has overridden one.
  struct Covered {
    ActivationOp activation;
    DropoutOp* dropout;
    AttentionOp attention;
    AdamWOp* adamw;
    AdamW8bitOp* adamw_8bit;
    NormOp norm;
    RotaryOp* rotary;
    CrossEntropyOp* cross_entropy;
  };
  Covered covered{};
};

}  // namespace lockstep

#pragma once

#include "lockstep/ops/detail/mlp_activation.h"
#include "lockstep/ops/detail/multi_tensor.h"
#include "lockstep/ops/detail/qkv.h"
#include "lockstep/ops/detail/residual_norm.h"

namespace lockstep {

/// `AttentionOp::backward` into new contiguous tensors. Where a kernel allocates its results
/// anyway, that saves three copies.
using AttentionGradientsOp = AttentionGradients(const AttentionProblem& problem,
                                                const AttentionResult& result,
                                                const at::Tensor& d_output);

/// Ops that do the work of several simple ones in one pass. By default each is composed of the
/// simple ops in the `Ops` that it is given; composed of the reference ops, it is the plain twin.
struct FusedOps {
  ResidualNormOp residual_norm = composed::residual_norm();
  MlpActivationOp mlp_activation = composed::mlp_activation();
  QkvOp qkv = composed::qkv();
  SquaredNormOp* squared_norm = composed::squared_norm;
  MultiAdamWOp* multi_adamw = composed::multi_adamw;
  AdafactorOp* adafactor = composed::adafactor;
  /// May be null.
  AttentionGradientsOp* attention_gradients = nullptr;

  /// The simple ops that these came with, and do the work of.
  struct Covered {
    ActivationOp activation;
    DropoutOp* dropout;
    AttentionOp attention;
    AdamWOp* adamw;
    AdamW8bitOp* adamw_8bit;
    NormOp norm;
    RotaryOp* rotary;
  };
  Covered covered{};
};

}  // namespace lockstep

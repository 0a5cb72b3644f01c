#pragma once

#include "lockstep/models/layers.h"

// The hidden state between blocks. A pre-norm block leaves its last residual add to the next norm,
// whose kernel does the add and the norm in one pass.

namespace lockstep {

/// How the output of attention or of the MLP is added to the residual stream.
struct Branch {
  Dropout dropout;
  /// Of the branch's last linear layer, or null. The norm's backward pass computes its gradient.
  Parameter* bias = nullptr;
};

struct Hidden {
  /// fp32
  at::Tensor residual;
  /// In a pre-norm model: a branch's output, still to go through `dropout` and be added.
  at::Tensor pending;
  Dropout dropout;
  /// In a post-norm model: the residual stream in the job's precision, where that exists already.
  at::Tensor operand;

  /// residual + dropout(pending)
  [[nodiscard]] at::Tensor combined(const Pass& pass) const {
    return pending.defined() ? dropout.add_to(residual, pending, pass.rows_of(pending), pass)
                             : residual;
  }
};

struct HiddenGradient {
  /// With respect to `residual` and `pending`.
  ResidualGradient stream;
  at::Tensor operand;

  /// With respect to `Hidden::combined`.
  [[nodiscard]] at::Tensor combined() const {
    return operand.defined() ? stream.fp32().add(operand) : stream.fp32();
  }
};

/// The rows that reach the head. An undefined tensor stays undefined, here and below.
inline at::Tensor select_outputs(const at::Tensor& x, const Batch& batch) {
  const bool unchanged = !x.defined() || x.size(0) == batch.output_index.size(0);
  return unchanged ? x : x.index_select(0, batch.output_index);
}

/// The backward pass of `select_outputs`.
inline at::Tensor spread_outputs(const at::Tensor& d, const Batch& batch) {
  const std::int64_t rows = batch.tokens.size(0);
  if (!d.defined() || d.size(0) == rows) return d;
  return d.new_zeros({rows, d.size(1)}).index_copy_(0, batch.output_index, d);
}

inline ResidualGradient spread_outputs(const ResidualGradient& d, const Batch& batch) {
  const at::Tensor residual = spread_outputs(d.residual, batch);
  return {residual, d.branch.is_same(d.residual) ? residual : spread_outputs(d.branch, batch)};
}

}  // namespace lockstep

#pragma once

#include "lockstep/models/layers.h"

// What passes between blocks. A pre-norm block leaves its last residual add to the next norm, whose
// kernel does both in one pass.

namespace lockstep {

/// How a sublayer's output joins the residual stream.
struct Branch {
  Dropout dropout;
  /// Of the sublayer's last product, or null. The norm's backward pass computes its gradient.
  Parameter* bias = nullptr;
};

struct Hidden {
  /// fp32
  at::Tensor residual;
  /// In a pre-norm model: an output that is still to be dropped and added.
  at::Tensor pending;
  Dropout dropout;
  /// In a post-norm model: the residual stream in the job's precision, where that exists already.
  at::Tensor operand;

  /// The residual stream with nothing pending.
  [[nodiscard]] at::Tensor settled(const Pass& pass) const {
    return pending.defined() ? dropout.add_to(residual, pending, pass.rows_of(pending), pass)
                             : residual;
  }
};

struct HiddenGradient {
  /// By `residual` and `pending`.
  ResidualGradient stream;
  at::Tensor operand;

  /// By the settled residual stream.
  [[nodiscard]] at::Tensor settled() const {
    return operand.defined() ? stream.wide().add(operand) : stream.wide();
  }
};

/// The rows that reach the head. An undefined tensor stays so, in both of these.
inline at::Tensor select_outputs(const at::Tensor& x, const Batch& batch) {
  const bool as_it_is = !x.defined() || x.size(0) == batch.output_index.size(0);
  return as_it_is ? x : x.index_select(0, batch.output_index);
}

/// Its backward pass.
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

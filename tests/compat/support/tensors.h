#pragma once

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <lockstep/ops/ops.h>

#include <cmath>
#include <numbers>
#include <vector>

#include "common.h"

namespace compat {

/// The same for the same size and seed.
inline at::Tensor noise(at::IntArrayRef shape, std::uint64_t seed = 0) {
  return at::empty(shape).normal_(0, 1, at::detail::createCPUGenerator(seed));
}

inline at::Tensor scalar(double value) { return at::empty({}).fill_(value); }

/// An fp64 copy that autograd tracks.
inline at::Tensor leaf(const at::Tensor& x) { return x.to(at::kDouble).clone().requires_grad_(); }

inline testing::AssertionResult near(const at::Tensor& actual, const at::Tensor& expected,
                                     double tolerance = 2e-4) {
  if (!actual.defined() || !expected.defined() || actual.sizes() != expected.sizes())
    return testing::AssertionFailure() << "undefined, or of another shape";
  const at::Tensor exact = expected.detach().to(at::kDouble);
  const auto error = actual.to(at::kDouble).sub(exact).abs().max().item<double>();
  const auto largest = exact.abs().max().item<double>();
  if (error <= tolerance * (largest + 0.05)) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "off by " << error << " among values up to " << largest;
}

struct NamedOps {
  const char* name;
  Ops ops;
};

inline std::vector<NamedOps> both_ops() {
  return {{"reference ops", reference_ops()}, {"fast ops", fast_ops({})}};
}

// The textbook formulas.

inline at::Tensor activated(Activation kind, const at::Tensor& x) {
  if (kind == Activation::kRelu) return x.relu();
  if (kind == Activation::kTanh) return x.tanh();
  if (kind == Activation::kSilu) return x.mul(x.sigmoid());
  const at::Tensor step =
      kind == Activation::kGelu
          ? x.div(std::numbers::sqrt2).erf()
          : x.add(x.pow(3), 0.044715).mul(std::sqrt(2 / std::numbers::pi)).tanh();
  return x.mul(step.add(1)).div(2);
}

/// RMSNorm without a bias.
inline at::Tensor normalized(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias,
                             double epsilon) {
  const at::Tensor centered = bias.defined() ? x.sub(x.mean(-1, true)) : x;
  const at::Tensor y = centered.mul(centered.square().mean(-1, true).add(epsilon).rsqrt());
  return bias.defined() ? y.mul(weight).add(bias) : y.mul(weight);
}

/// x is [rows, heads, head size], and `angles` [rows, head size / 2].
inline at::Tensor rotated(const at::Tensor& x, const at::Tensor& angles) {
  const std::vector<at::Tensor> half = x.chunk(2, 2);
  const at::Tensor cos = angles.cos().unsqueeze(1);
  const at::Tensor sin = angles.sin().unsqueeze(1);
  return at::cat({half[0].mul(cos).sub(half[1].mul(sin)), half[1].mul(cos).add(half[0].mul(sin))},
                 2);
}

/// For packed rows, where `sequence` numbers each row's sequence.
inline at::Tensor attended(const at::Tensor& q, const at::Tensor& k, const at::Tensor& v,
                           const at::Tensor& sequence, double scale, bool causal,
                           std::int64_t window) {
  const at::Tensor row = at::arange(q.size(0));
  const at::Tensor distance = row.unsqueeze(1).sub(row);
  at::Tensor hidden = sequence.unsqueeze(1).ne(sequence);
  if (causal) hidden = hidden.logical_or(distance.lt(0));
  if (window > 0) hidden = hidden.logical_or(distance.ge(window));
  const auto by_head = [&](const at::Tensor& x) {
    return x.repeat_interleave(q.size(1) / x.size(1), 1).transpose(0, 1);
  };
  const at::Tensor scores = by_head(q).matmul(by_head(k).transpose(1, 2)).mul(scale);
  return scores.masked_fill(hidden, -1e300).softmax(2).matmul(by_head(v)).transpose(0, 1);
}

inline at::Tensor row_losses(const at::Tensor& logits, const at::Tensor& targets) {
  return logits.log_softmax(1).gather(1, targets.unsqueeze(1)).squeeze(1).neg();
}

}  // namespace compat

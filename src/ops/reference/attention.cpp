#include "lockstep/ops/attention.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/ones_like.h>

#include <limits>

#include "keyed_bits.h"

namespace lockstep::reference {
namespace {

/// One sequence's rows as a view [heads, rows, head size].
at::Tensor rows_of(const at::Tensor& packed, const Sequences& sequences, std::int64_t i) {
  return packed.narrow(0, sequences.offsets[i], sequences.length(i)).transpose(0, 1);
}

/// One sequence in fp32. The last three are [heads, queries, keys].
struct Sequence {
  at::Tensor q, k, v, probabilities, dropout_factors, cap_slopes;
};

Sequence attend(const AttentionProblem& problem, std::int64_t i) {
  const auto repeated = [&](const at::Tensor& packed) {
    const at::Tensor own = rows_of(packed, *problem.keys, i).transpose(0, 1);
    return repeat_heads(own, problem.q.size(1)).transpose(0, 1).to(at::kFloat);
  };
  Sequence s{rows_of(problem.q, *problem.queries, i).to(at::kFloat), repeated(problem.k),
             repeated(problem.v)};
  const std::int64_t queries = s.q.size(1);
  const std::int64_t keys = s.k.size(1);
  at::Tensor scores = s.q.bmm(s.k.mT()).mul(problem.scale);
  if (problem.soft_cap > 0) {
    const at::Tensor unit = scores.div(problem.soft_cap).tanh();
    s.cap_slopes = unit.square().neg().add(1);
    scores = unit.mul(problem.soft_cap);
  }
  if (problem.causal || problem.reach > 0) {
    const auto integers = s.q.options().dtype(at::kLong);
    const at::Tensor distance =
        at::arange(keys - queries, keys, integers).unsqueeze(1).sub(at::arange(keys, integers));
    const std::int64_t window = problem.window > 0 ? problem.window : keys;
    scores.masked_fill_(problem.causal ? distance.lt(0).logical_or(distance.ge(window))
                                       : distance.abs().gt(problem.reach),
                        -std::numeric_limits<float>::infinity());
  }
  s.probabilities = scores.softmax(-1);
  if (problem.dropout.rate == 0) {
    s.dropout_factors = at::ones_like(scores);
    return s;
  }
  const at::Tensor rows =
      site_keys(problem.dropout).narrow(0, problem.queries->offsets[i], queries);
  s.dropout_factors =
      dropout_factors(keyed_bits(rows, s.q.size(0)).t(), keys, problem.dropout.rate);
  return s;
}

AttentionResult attention_forward(const AttentionProblem& problem) {
  const at::Tensor output = at::empty(problem.q.sizes(), problem.q.options());
  for (std::int64_t i = 0; i < problem.queries->count(); ++i) {
    const Sequence s = attend(problem, i);
    rows_of(output, *problem.queries, i).copy_(s.probabilities.mul(s.dropout_factors).bmm(s.v));
  }
  return {output, {}};
}

void attention_backward(const AttentionProblem& problem, const AttentionResult& /*result*/,
                        const at::Tensor& d_output, const AttentionGradients& gradients) {
  for (std::int64_t i = 0; i < problem.queries->count(); ++i) {
    const Sequence s = attend(problem, i);
    const at::Tensor d_out = rows_of(d_output, *problem.queries, i).to(at::kFloat);
    const at::Tensor d_probabilities = d_out.bmm(s.v.mT()).mul(s.dropout_factors);
    const at::Tensor expected = d_probabilities.mul(s.probabilities).sum(-1, /*keepdim=*/true);
    const at::Tensor d_scores =
        d_probabilities.sub(expected).mul(s.probabilities).mul(problem.scale);
    if (s.cap_slopes.defined()) d_scores.mul_(s.cap_slopes);
    rows_of(gradients.q, *problem.queries, i).copy_(d_scores.bmm(s.k));
    const auto store = [&](const at::Tensor& packed, const at::Tensor& by_head) {
      sum_groups(rows_of(packed, *problem.keys, i).transpose(0, 1), by_head.transpose(0, 1));
    };
    store(gradients.k, d_scores.mT().bmm(s.q));
    store(gradients.v, s.probabilities.mul(s.dropout_factors).mT().bmm(d_out));
  }
}

}  // namespace

AttentionOp attention() { return {attention_forward, attention_backward}; }

}  // namespace lockstep::reference

#include <cmath>

#include "trials.h"

namespace lockstep::trials {
namespace {

double soft_cap_of(const OpsTarget& target) { return target.capped_scores ? 2 : 0; }

/// A fused kernel generates its own dropout mask, which the reference cannot reproduce. But the
/// output is linear in v, so for each head <d_output, output> / <dv, v> is 1 exactly when forward
/// and backward use the same mask.
at::Tensor dropout_consistency(const Ops& ops, Inputs& in, const Sequences& rows) {
  const OpsTarget& target = in.target;
  const at::Tensor qkv = in.random({3, rows.offsets.back(), 2, target.head_size});
  const DropoutMask mask{in.integers(qkv.size(1)), 1, 0.5};
  const AttentionProblem problem{
      qkv[0],        qkv[1], qkv[2], &rows, &rows, 1 / std::sqrt(target.head_size),
      target.causal, 0,      mask,   0,     0,     soft_cap_of(target)};
  const AttentionResult result = ops.attention.forward(problem);
  const at::Tensor d = in.zeros(qkv.sizes(), target.dtype);
  ops.attention.backward(problem, result, result.output, {d[0], d[1], d[2]});
  const auto by_head = [](const at::Tensor& a, const at::Tensor& b) {
    return a.to(at::kFloat).mul(b).sum(0).sum(1);
  };
  return by_head(result.output, result.output).div(by_head(d[2], qkv[2]));
}

struct Case {
  const Sequences *queries, *keys;
  std::int64_t window;
  double dropout;
};

void run_case(const Ops& ops, Inputs& in, const Case& c, Outputs& outputs) {
  const OpsTarget& target = in.target;
  const std::int64_t rows = c.queries->offsets.back();
  const at::Tensor qkv =
      in.random({c.keys->offsets.back(), target.heads + (2 * in.key_heads()), target.head_size});
  const auto parts = [&](const at::Tensor& all) {
    const Qkv split = in.split(all);
    return Qkv{split.q.narrow(0, 0, rows), split.k, split.v};
  };
  const auto [q, k, v] = parts(qkv);
  const AttentionProblem problem{q,
                                 k,
                                 v,
                                 c.queries,
                                 c.keys,
                                 1.5 / std::sqrt(target.head_size),
                                 target.causal,
                                 target.causal ? c.window : 0,
                                 in.mask(rows, c.dropout),
                                 0,
                                 target.causal ? 0 : c.window,
                                 soft_cap_of(target)};
  const AttentionResult result = ops.attention.forward(problem);
  outputs.push_back(result.output);
  if (target.causal && c.queries != c.keys) return;
  const AttentionGradients gradients = parts(in.zeros(qkv.sizes(), target.dtype));
  ops.attention.backward(problem, result, in.random(result.output.sizes()), gradients);
  outputs.insert(outputs.end(), {gradients.q, gradients.k, gradients.v});
}

}  // namespace

Outputs attention(const Ops& ops, Inputs& in) {
  const OpsTarget& target = in.target;
  const Sequences whole({0, 150, 151, 228, 260}, target.device);
  // As in generation, and in a cross-encoder's last layer.
  const Sequences one_each({0, 1, 2, 3, 4}, target.device);
  std::vector<std::int64_t> windows = {0};
  if (target.windowed) windows.push_back(24);
  // With dropout, the memory-efficient kernel runs on a padded batch. A rate too small to drop
  // anything lets us compare that path with the reference.
  constexpr double kNegligible = 1e-12;
  const bool pads =
      target.attention_dropout && !target.device.is_cpu() && !suits_flash_attention(target);
  Outputs outputs;
  if (target.attention_dropout) outputs.push_back(dropout_consistency(ops, in, whole));
  for (const std::int64_t window : windows) {
    for (const Sequences* queries : {&whole, &one_each}) {
      if (window > 0 && !target.causal && queries != &whole) continue;
      run_case(ops, in, {queries, &whole, window, 0}, outputs);
      if (pads && (queries == &whole || !target.causal))
        run_case(ops, in, {queries, &whole, window, kNegligible}, outputs);
    }
  }
  return outputs;
}

}  // namespace lockstep::trials

#include <cmath>

#include "trials.h"

namespace lockstep::trials {

Outputs matmul(const Ops& ops, Inputs& in) {
  const at::Tensor x = in.random({kRows, in.target.hidden});
  const at::Tensor y = in.zeros({kRows, 48}, in.target.dtype);
  const at::Tensor gradient = in.zeros({48, in.target.hidden}, at::kFloat).fill_(NAN);
  const at::Tensor weight = in.random({48, in.target.hidden});
  ops.matmul(y, x, weight.t(), in.random({48}));
  ops.matmul(gradient, y.t(), x, {});
  ops.matmul(gradient, y.t(), x, gradient);
  const at::Tensor dx = in.zeros(x.sizes(), in.target.dtype);
  ops.matmul(dx, y, weight.to(at::kBFloat16), {});
  return {y, gradient, dx};
}

Outputs activation(const Ops& ops, Inputs& in) {
  Outputs outputs;
  for (const Activation kind : {Activation::kGelu, Activation::kGeluTanh}) {
    const at::Tensor x = in.random({kRows, in.target.hidden}).mul(3);
    outputs.push_back(ops.activation.forward(kind, x));
    outputs.push_back(ops.activation.backward(kind, x, in.random({kRows, in.target.hidden})));
  }
  const at::Tensor x = in.random({kRows, in.target.hidden}).mul(3);
  const at::Tensor factor = in.random({kRows, in.target.hidden});
  const auto [dx, d_factor] = ops.activation.gated_backward(Activation::kSilu, x, factor,
                                                            in.random({kRows, in.target.hidden}));
  outputs.insert(outputs.end(),
                 {ops.activation.gated_forward(Activation::kSilu, x, factor), dx, d_factor});
  return outputs;
}

Outputs norm(const Ops& ops, Inputs& in) {
  const auto rows = [&] { return in.random({kRows, in.target.hidden}, at::kFloat); };
  const NormProblem problem = in.norm();
  const NormResult result = ops.norm.forward(problem);
  const at::Tensor dy = rows();
  const NormGradients d = ops.norm.backward(problem, result.statistics, dy, rows());
  Outputs outputs = {result.y, d.x, d.weight};
  if (in.has_norm_bias()) outputs.push_back(d.bias);
  return outputs;
}

Outputs rotary(const Ops& ops, Inputs& in) {
  const RotaryAngles angles = in.angles();
  const at::Tensor both = in.random({2, kRows, 3, in.target.head_size});
  for (const int back : {0, 1}) ops.rotary(both[back], angles, back == 1);
  return {both};
}

Outputs dropout(const Ops& ops, Inputs& in) {
  const DropoutMask mask = in.mask(kRows, 0.25);
  const at::Tensor wide = in.random({kRows, in.target.hidden}, at::kFloat);
  return {ops.dropout(in.random({kRows, in.target.hidden}), mask, wide, at::kFloat),
          ops.dropout(wide, mask, {}, in.target.dtype)};
}

Outputs cross_entropy(const Ops& ops, Inputs& in) {
  const std::int64_t classes = in.target.vocabulary;
  const at::Tensor logits = in.logits();
  const at::Tensor targets = in.targets();
  const at::Tensor without_gradient = ops.cross_entropy(logits, targets, classes, {});
  const at::Tensor weighted = logits.clone();
  const at::Tensor row_weights = at::arange(9, at::kFloat).sub(3).mul(16).to(in.target.device);
  ops.cross_entropy(weighted, targets, classes, row_weights);
  const at::Tensor losses = ops.cross_entropy(logits, targets, classes, in.scalar(64));
  return {without_gradient, losses, logits, weighted};
}

Outputs adamw(const Ops& ops, Inputs& in) {
  const at::Tensor moments = in.zeros({2, 1000}, at::kFloat);
  return run_updates(in, 1000, [&](const auto& values, const auto& gradients, const auto& step) {
    ops.adamw({{values}, {gradients}, {moments[0]}, {moments[1]}}, step);
  });
}

Outputs adamw_8bit(const Ops& ops, Inputs& in) {
  constexpr std::int64_t kBlocks = 4;
  constexpr std::int64_t kSize = kBlocks * arithmetic::kQuantizationBlock;
  const at::Tensor codes = in.zeros({2, kSize}, at::kByte);
  const at::Tensor scales = in.zeros({2, kBlocks}, at::kFloat);
  return run_updates(in, kSize, [&](const auto& values, const auto& gradients, const auto& step) {
    ops.adamw_8bit({values, gradients, codes[0], codes[1], scales[0], scales[1]}, step, 12345);
  });
}

}  // namespace lockstep::trials

#include "lockstep/ops/self_check.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/full.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/zeros.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <string_view>

namespace lockstep {
namespace {

using Outputs = std::vector<at::Tensor>;

/// Gives both implementations the same inputs.
class Inputs {
 public:
  explicit Inputs(const OpsTarget& of) : target(of) {}

  at::Tensor random(at::IntArrayRef shape, at::ScalarType dtype) {
    return at::randn(shape, generator_).to(target.device, dtype);
  }
  at::Tensor random(at::IntArrayRef shape) { return random(shape, target.dtype); }
  [[nodiscard]] at::Tensor zeros(at::IntArrayRef shape, at::ScalarType dtype) const {
    return at::zeros(shape, at::device(target.device).dtype(dtype));
  }
  [[nodiscard]] at::Tensor scalar(double value) const {
    return at::full({}, value, at::device(target.device).dtype(at::kFloat));
  }
  [[nodiscard]] at::Tensor integers(std::int64_t count, at::ScalarType dtype) const {
    return at::arange(count).mul(7).to(target.device, dtype);
  }

  OpsTarget target;

 private:
  at::Generator generator_ = at::detail::createCPUGenerator(1);
};

Outputs run_matmul(const Ops& ops, Inputs& in) {
  const at::Tensor x = in.random({37, 64});
  const at::Tensor y = in.zeros({37, 48}, in.target.dtype);
  const at::Tensor gradient = in.zeros({48, 64}, at::kFloat).fill_(NAN);
  const at::Tensor weight = in.random({48, 64});
  ops.matmul(y, x, weight.t(), in.random({48}));
  ops.matmul(gradient, y.t(), x, {});
  ops.matmul(gradient, y.t(), x, gradient);
  const at::Tensor dx = in.zeros(x.sizes(), in.target.dtype);
  ops.matmul(dx, y, weight.to(at::kBFloat16), {});
  return {y, gradient, dx};
}

Outputs run_activation(const Ops& ops, Inputs& in) {
  Outputs outputs;
  for (const Activation kind : {Activation::kGelu, Activation::kGeluTanh}) {
    const at::Tensor x = in.random({37, 50}).mul(3);
    outputs.push_back(ops.activation.forward(kind, x));
    outputs.push_back(ops.activation.backward(kind, x, in.random({37, 50})));
  }
  const at::Tensor x = in.random({37, 50}).mul(3);
  const at::Tensor factor = in.random({37, 50});
  const auto [dx, d_factor] =
      ops.activation.gated_backward(Activation::kSilu, x, factor, in.random({37, 50}));
  outputs.insert(outputs.end(),
                 {ops.activation.gated_forward(Activation::kSilu, x, factor), dx, d_factor});
  return outputs;
}

Outputs run_norm(const Ops& ops, Inputs& in) {
  const auto rows = [&] { return in.random({37, 50}, at::kFloat); };
  const NormProblem problem{rows().add(1), rows()[0], in.target.rms_norm ? at::Tensor() : rows()[0],
                            1e-2};
  const NormResult result = ops.norm.forward(problem);
  const at::Tensor dy = rows();
  const NormGradients d = ops.norm.backward(problem, result.statistics, dy, rows());
  Outputs outputs = {result.y, d.x, d.weight};
  if (!in.target.rms_norm) outputs.push_back(d.bias);
  return outputs;
}

Outputs run_rotary(const Ops& ops, Inputs& in) {
  const at::Tensor angles = in.random({37, in.target.head_size / 2}, at::kFloat);
  const at::Tensor both = in.random({2, 37, 3, in.target.head_size});
  for (const int back : {0, 1}) ops.rotary(both[back], {angles.cos(), angles.sin()}, back == 1);
  return {both};
}

Outputs run_dropout(const Ops& ops, Inputs& in) {
  const DropoutMask mask{in.integers(37, at::kInt).sub(100), 3, 0.25};
  const at::Tensor wide = in.random({37, 300}, at::kFloat);
  return {ops.dropout(in.random({37, 300}), mask, wide, at::kFloat),
          ops.dropout(wide, mask, {}, in.target.dtype)};
}

/// A fused kernel's mask is its own, so no twin can repeat it. But the output is linear in v, so
/// for each head <d_output, output> / <dv, v> is 1 just when both passes drop the same scores.
at::Tensor dropout_consistency(const Ops& ops, Inputs& in, const Sequences& rows) {
  const OpsTarget& target = in.target;
  const at::Tensor qkv = in.random({3, rows.offsets.back(), 2, target.head_size});
  const DropoutMask mask{in.integers(qkv.size(1), at::kInt), 1, 0.5};
  const AttentionProblem problem{qkv[0],        qkv[1], qkv[2],
                                 &rows,         &rows,  1 / std::sqrt(target.head_size),
                                 target.causal, 0,      mask};
  const AttentionResult result = ops.attention.forward(problem);
  const at::Tensor d = in.zeros(qkv.sizes(), target.dtype);
  ops.attention.backward(problem, result, result.output, {d[0], d[1], d[2]});
  const auto by_head = [](const at::Tensor& a, const at::Tensor& b) {
    return a.to(at::kFloat).mul(b).sum(0).sum(1);
  };
  return by_head(result.output, result.output).div(by_head(d[2], qkv[2]));
}

Outputs run_attention(const Ops& ops, Inputs& in) {
  const OpsTarget& target = in.target;
  const Sequences whole({0, 150, 151, 228, 260}, target.device);
  // As in generation, and in a cross-encoder's last layer.
  const Sequences one_each({0, 1, 2, 3, 4}, target.device);
  std::vector<std::int64_t> windows = {0};
  if (target.windowed) windows.push_back(24);
  Outputs outputs;
  if (target.attention_dropout) outputs.push_back(dropout_consistency(ops, in, whole));
  for (const std::int64_t window : windows) {
    for (const Sequences* queries : {&whole, &one_each}) {
      const std::int64_t rows = queries->offsets.back();
      const at::Tensor qkv = in.random({whole.offsets.back(), 3, 4, target.head_size});
      const auto parts = [&](const at::Tensor& all) {
        const at::Tensor grouped = all.narrow(2, 0, target.grouped_keys ? 2 : 4);
        return AttentionGradients{all.select(1, 0).narrow(0, 0, rows), grouped.select(1, 1),
                                  grouped.select(1, 2)};
      };
      const auto [q, k, v] = parts(qkv);
      const AttentionProblem problem{
          q, k, v, queries, &whole, 1.5 / std::sqrt(target.head_size), target.causal, window};
      const AttentionResult result = ops.attention.forward(problem);
      outputs.push_back(result.output);
      if (target.causal && queries == &one_each) continue;
      const AttentionGradients gradients = parts(in.zeros(qkv.sizes(), target.dtype));
      ops.attention.backward(problem, result, in.random(result.output.sizes()), gradients);
      outputs.insert(outputs.end(), {gradients.q, gradients.k, gradients.v});
    }
  }
  return outputs;
}

Outputs run_cross_entropy(const Ops& ops, Inputs& in) {
  const at::Tensor logits = in.random({9, 2560}).mul(4);
  const at::Tensor targets = in.integers(9, at::kLong);
  const at::Tensor without_gradient = ops.cross_entropy(logits, targets, 2501, {});
  const at::Tensor losses = ops.cross_entropy(logits, targets, 2501, in.scalar(64));
  return {without_gradient, losses, logits};
}

/// Two updates around a skipped one. Returns the change, which the values themselves would hide.
template <class Update>
Outputs run_updates(Inputs& in, std::int64_t size, const Update& update) {
  const at::Tensor start = in.random({size}, at::kFloat);
  const at::Tensor values = start.clone();
  for (const auto& [count, skip] : {std::pair{1, 0}, {1, 1}, {2, 0}}) {
    update(values, in.random({size}, at::kFloat),
           AdamStep{{0.1, 0.9, 0.999, 1e-2, 0.1}, in.scalar(count), in.scalar(4), in.scalar(skip)});
  }
  return {values.sub(start)};
}

Outputs run_adamw(const Ops& ops, Inputs& in) {
  const at::Tensor moments = in.zeros({2, 1000}, at::kFloat);
  return run_updates(in, 1000, [&](const auto& values, const auto& gradients, const auto& step) {
    ops.adamw({{values}, {gradients}, {moments[0]}, {moments[1]}}, step);
  });
}

Outputs run_adamw_8bit(const Ops& ops, Inputs& in) {
  constexpr std::int64_t kBlocks = 4;
  constexpr std::int64_t kSize = kBlocks * arithmetic::kQuantizationBlock;
  const at::Tensor codes = in.zeros({2, kSize}, at::kByte);
  const at::Tensor scales = in.zeros({2, kBlocks}, at::kFloat);
  return run_updates(in, kSize, [&](const auto& values, const auto& gradients, const auto& step) {
    ops.adamw_8bit({values, gradients, codes[0], codes[1], scales[0], scales[1]}, step, 12345);
  });
}

struct Trial {
  std::string_view op;
  Outputs (*run)(const Ops&, Inputs&);
  void (*copy)(Ops& to, const Ops& from);
  /// The most relative error allowed where the target's precision does not decide it.
  double tolerance = 0;
};

template <auto kMember>
void copy_op(Ops& to, const Ops& from) {
  to.*kMember = from.*kMember;
}

constexpr std::array kTrials = {
    Trial{"matmul", run_matmul, copy_op<&Ops::matmul>},
    Trial{"activation", run_activation, copy_op<&Ops::activation>},
    Trial{"norm", run_norm, copy_op<&Ops::norm>, 1e-4},
    Trial{"rotary", run_rotary, copy_op<&Ops::rotary>},
    Trial{"dropout", run_dropout, copy_op<&Ops::dropout>},
    Trial{"attention", run_attention, copy_op<&Ops::attention>},
    Trial{"cross_entropy", run_cross_entropy, copy_op<&Ops::cross_entropy>},
    Trial{"adamw", run_adamw, copy_op<&Ops::adamw>, 1e-4},
    // A difference in the last bit can move a moment to the next code.
    Trial{"adamw_8bit", run_adamw_8bit, copy_op<&Ops::adamw_8bit>, 5e-3},
};

/// A few units in the last place of the type.
double tolerance_for(at::ScalarType dtype) {
  if (dtype == at::kBFloat16) return 2e-2;
  return dtype == at::kHalf ? 3e-3 : 1e-4;
}

OpCheck check(const Trial& trial, const Ops& ops, const OpsTarget& target) {
  OpCheck result{std::string(trial.op)};
  try {
    Inputs fast_inputs(target);
    Inputs twin_inputs(target);
    const Outputs fast = trial.run(ops, fast_inputs);
    const Outputs twin = trial.run(reference_ops(), twin_inputs);
    double worst = 0;
    for (std::size_t i = 0; i < twin.size(); ++i) {
      const at::Tensor expected = twin[i].to(at::kCPU).to(at::kDouble);
      const at::Tensor error = fast[i].to(at::kCPU).to(at::kDouble).sub(expected);
      const auto relative = error.norm().div(expected.norm()).item<double>();
      if (std::isnan(relative) || relative > worst) worst = relative;
    }
    result.passed = worst <= (trial.tolerance > 0 ? trial.tolerance : tolerance_for(target.dtype));
    result.detail = fmt::format("relative error {:.1e}", worst);
  } catch (const std::exception& error) {
    const std::string_view message = error.what();
    result.detail = message.substr(0, std::min<std::size_t>(message.find('\n'), 200));
  }
  return result;
}

}  // namespace

std::vector<OpCheck> check_ops(const Ops& ops, const OpsTarget& target) {
  std::vector<OpCheck> results;
  for (const Trial& trial : kTrials) {
    if (trial.op == (target.quantized_state ? "adamw" : "adamw_8bit")) continue;
    if (trial.op == "cross_entropy" && !target.causal) continue;
    if (trial.op == "rotary" && !target.rotary) continue;
    results.push_back(check(trial, ops, target));
  }
  return results;
}

void use_twin(Ops& ops, const std::string& op) {
  for (const Trial& trial : kTrials) {
    if (trial.op == op) trial.copy(ops, reference_ops());
  }
}

}  // namespace lockstep

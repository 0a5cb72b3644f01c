#include <ATen/ops/cat.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/rms_norm.h>
#include <ATen/ops/silu.h>

#include "kernel_fixture.h"
#include "ops/gpu/padding.h"

namespace lockstep::testing {
namespace {

using Layers = KernelTest;
using Shape = std::pair<std::int64_t, std::int64_t>;

constexpr double kEpsilon = 1e-3;

at::Tensor normalize(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias) {
  return bias.defined() ? at::layer_norm(x, weight.sizes(), weight, bias, kEpsilon)
                        : at::rms_norm(x, weight.sizes(), weight, kEpsilon);
}

TEST_P(Layers, DropoutAddsTheResidualAndCasts) {
  for (const auto& [rows, columns] : {Shape{1, 3}, {19, 264}, {4100, 9}}) {
    const at::Tensor x = narrow({rows, columns});
    const at::Tensor residual = wide({rows, columns});
    const DropoutMask dropped = mask(rows, 0.3);
    const at::Tensor factors = dropout_factors(dropped, x);
    expect_close(cuda::dropout(x, dropped, residual, at::kFloat),
                 exact(x).mul(factors).add(exact(residual)), "sum");
    expect_close(cuda::dropout(residual, dropped, {}, dtype), exact(residual).mul(factors), "cast");
  }
}

// More rows than there are blocks, and more columns than a block holds in registers.
TEST_P(Layers, ResidualNorm) {
  int variant = 0;
  for (const auto& [rows, columns] : {Shape{2, 3}, {5, 39}, {530, 16}, {7, 896}, {3, 4203}}) {
    for (const bool centred : {false, true}) {
      const double rate = variant++ % 3 == 0 ? 0.2 : 0;
      const ResidualNormProblem p{{wide({rows, columns}).add_(0.5), wide({columns}),
                                   centred ? wide({columns}) : at::Tensor(), kEpsilon},
                                  narrow({rows, columns}),
                                  mask(rows, rate),
                                  dtype,
                                  true};
      const at::Tensor branch = exact(p.branch);
      const at::Tensor residual = exact(p.norm.x);
      const at::Tensor weight = exact(p.norm.weight);
      const at::Tensor bias = exact(p.norm.bias);
      const at::Tensor sum = residual.add(branch.mul(dropout_factors(p.mask, branch)));
      const at::Tensor y = normalize(sum, weight, bias);
      const ResidualNormResult result = gpu::residual_norm().forward(simple_ops, p);
      expect_close(result.sum, sum, "sum");
      expect_close(result.y, y, "y");
      expect_close(result.y_fp32, y, "wide y");

      const std::array slots = {slot(columns, centred), slot(columns, true), slot(columns, false)};
      const ResidualNormBackward back{.norm = {result.sum, p.norm.weight, p.norm.bias, kEpsilon},
                                      .statistics = result.statistics,
                                      .dy = narrow({rows, columns}),
                                      .dy_fp32 = wide({rows, columns}),
                                      .later = {wide({rows, columns})},
                                      .dtype = dtype,
                                      .has_branch = true,
                                      .mask = p.mask,
                                      .weight = slots[0].slot,
                                      .bias = centred ? slots[1].slot : GradientSlot(),
                                      .branch_bias = slots[2].slot};
      const ResidualGradient d = gpu::residual_norm().backward(simple_ops, back);
      y.mul(exact(back.dy).add(exact(back.dy_fp32)))
          .add(sum.mul(exact(back.later.residual)))
          .sum()
          .backward();
      expect_close(d.residual, residual.grad(), "residual's gradient");
      expect_close(d.branch, branch.grad(), "branch's gradient");
      expect_sum(slots[0], weight.grad(), "weight's gradient");
      if (centred) expect_sum(slots[1], bias.grad(), "bias's gradient");
      expect_sum(slots[2], branch.grad().sum(0), "branch bias's gradient");
    }
  }
}

TEST_P(Layers, AWideNormSumsSeveralRowsInEachBlock) {
  if (dtype != at::kBFloat16) return SUCCEED() << "one type is enough for so large a case";
  const NormProblem norm{wide({514, 4104}), wide({4104}), {}, kEpsilon};
  const Slot weight_slot = slot(4104, false);
  const at::Tensor dy = narrow({514, 4104});
  const at::Tensor inverse_std = norm.x.square().mean(1, true).add(kEpsilon).rsqrt();
  gpu::residual_norm().backward(simple_ops, {.norm = norm,
                                             .statistics = {{}, inverse_std},
                                             .dy = dy,
                                             .dtype = dtype,
                                             .weight = weight_slot.slot});
  const at::Tensor weight = exact(norm.weight);
  normalize(exact(norm.x), weight, {}).backward(exact(dy));
  expect_sum(weight_slot, weight.grad(), "weight's gradient");
}

TEST_P(Layers, AFrozenNormBackpropagatesWithSixteenBitsOfPrecision) {
  const NormProblem norm{wide({9, 70}), wide({70}), {}, kEpsilon};
  const ResidualNormResult result =
      gpu::residual_norm().forward(simple_ops, {.norm = norm, .dtype = dtype});
  EXPECT_TRUE(result.sum.is_same(norm.x));
  const at::Tensor x = exact(norm.x);
  ResidualGradient d;
  for (int call = 0; call < 3; ++call) {
    const at::Tensor dy = narrow({9, 70});
    d = gpu::residual_norm().backward(simple_ops, {.norm = norm,
                                                   .statistics = result.statistics,
                                                   .dy = dy,
                                                   .later = d,
                                                   .dtype = dtype,
                                                   .has_branch = true,
                                                   .may_split = true});
    normalize(x, exact(norm.weight), {}).backward(exact(dy));
    EXPECT_EQ(d.is_split(), dtype == at::kBFloat16);
    expect_close(d.fp32(), x.grad(), "residual's gradient", d.is_split() ? 0x1p-16 : 0);
    expect_close(d.branch, x.grad(), "branch's gradient");
  }
}

at::Tensor activate(Activation kind, const at::Tensor& x) {
  if (kind == Activation::kRelu) return x.relu();
  if (kind == Activation::kSilu) return at::silu(x);
  if (kind == Activation::kTanh) return x.tanh();
  return at::gelu(x, kind == Activation::kGelu ? "none" : "tanh");
}

TEST_P(Layers, MlpActivation) {
  const std::array shapes = {Shape{3, 5}, Shape{21, 264}, Shape{1030, 13}};
  std::size_t variant = 0;
  for (const Activation kind : {Activation::kGelu, Activation::kGeluTanh, Activation::kRelu,
                                Activation::kSilu, Activation::kTanh}) {
    for (const bool gated : {false, true}) {
      const auto [rows, columns] = shapes[variant++ % shapes.size()];
      const bool biased = variant % 4 != 0;
      const std::vector<at::Tensor> halves = narrow({rows, 2 * columns}, 3).chunk(2, 1);
      const at::Tensor none;
      const MlpActivation p{kind, halves[1], gated ? halves[0] : none,
                            biased ? wide({columns}) : none,
                            gated && biased ? wide({columns}) : none};
      const at::Tensor x = exact(biased ? exact(p.x).add(exact(p.x_bias)).detach() : p.x);
      const at::Tensor factor = exact(
          p.factor_bias.defined() ? exact(p.factor).add(exact(p.factor_bias)).detach() : p.factor);
      const at::Tensor y = gated ? activate(kind, x).mul(factor) : activate(kind, x);
      expect_close(gpu::mlp_activation().forward(simple_ops, p), y, "y");

      const at::Tensor dy = narrow({rows, columns});
      y.backward(exact(dy));
      const std::array slots = {slot(columns, gated), slot(columns, false)};
      gpu::mlp_activation().backward(
          simple_ops, p, dy, {p.x, p.factor, slots[0].slot, gated ? slots[1].slot : GradientSlot()},
          true);
      expect_close(dy, y, "restored y");
      expect_close(p.x, x.grad(), "x's gradient");
      expect_sum(slots[0], x.grad().sum(0), "x bias's gradient");
      if (!gated) continue;
      expect_close(p.factor, factor.grad(), "factor's gradient");
      expect_sum(slots[1], factor.grad().sum(0), "factor bias's gradient");
    }
  }
}

/// As transformers writes it.
at::Tensor rotate(const at::Tensor& x, const RotaryAngles& angles) {
  const auto twice = [](const at::Tensor& half) { return half.cpu().repeat({1, 2}).unsqueeze(1); };
  const std::vector<at::Tensor> halves = x.chunk(2, 2);
  return x.mul(twice(angles.cosines))
      .add(at::cat({halves[1].neg(), halves[0]}, 2).mul(twice(angles.sines)));
}

TEST_P(Layers, RopeAndQkNorm) {
  const std::vector<std::int64_t> heads = {6, 2, 2};
  for (const auto& [rows, size] : {Shape{3, 6}, {1030, 12}, {9, 64}, {5, 80}, {2, 512}}) {
    for (const bool normed : {false, true}) {
      const auto stacked = [&] {
        const auto parts = narrow({rows, 10, size}).split_with_sizes(heads, 1);
        return Qkv{parts[0], parts[1], parts[2]};
      };
      const at::Tensor angles = wide({rows, size / 2}, 3);
      const QkvProblem p{stacked(),
                         {place(angles.cos(), at::kFloat), place(angles.sin(), at::kFloat)},
                         {normed ? wide({size}) : at::Tensor()},
                         {normed ? wide({size}) : at::Tensor()},
                         kEpsilon};
      const std::array inputs = {exact(p.projected.q), exact(p.projected.k)};
      const std::array weights = {exact(p.query_norm.weight), exact(p.key_norm.weight)};
      const Qkv result = gpu::qkv().forward(simple_ops, p);
      const Qkv from = stacked();
      const Qkv to = stacked();
      const std::array biases = {slot(6 * size, true), slot(2 * size, false), slot(2 * size, true)};
      const std::array norms = {slot(size, false), slot(size, true)};
      gpu::qkv().backward(simple_ops, p, from, to,
                          {{biases[0].slot, normed ? norms[0].slot : GradientSlot()},
                           {biases[1].slot, normed ? norms[1].slot : GradientSlot()},
                           {biases[2].slot}});
      for (const auto& [i, part] : {std::pair{0, &Qkv::q}, {1, &Qkv::k}}) {
        const at::Tensor y =
            rotate(normed ? normalize(inputs[i], weights[i], {}) : inputs[i], p.angles);
        y.backward(exact(from.*part));
        expect_close(result.*part, y, "result");
        expect_close(to.*part, inputs[i].grad(), "gradient");
        expect_sum(biases[i], inputs[i].grad().sum(0).view(-1), "bias's gradient");
        if (normed) expect_sum(norms[i], weights[i].grad(), "norm's gradient");
      }
      EXPECT_TRUE(to.v.equal(from.v));
      expect_sum(biases[2], exact(from.v).sum(0).view(-1), "v bias's gradient");
    }
  }
}

// As in GPT-NeoX.
TEST_P(Layers, RopeOnAPartOfInterleavedHeads) {
  for (const auto& [size, rotated] : {Shape{6, 2}, {64, 16}, {80, 20}, {496, 490}}) {
    const auto interleaved = [&] {
      const std::vector<at::Tensor> parts = narrow({9, 5, 3, size}).unbind(2);
      return Qkv{parts[0], parts[1], parts[2]};
    };
    const at::Tensor angles = wide({9, rotated / 2}, 3);
    const QkvProblem p{interleaved(),
                       {place(angles.cos(), at::kFloat), place(angles.sin(), at::kFloat)}};
    const at::Tensor k = exact(p.projected.k);
    const at::Tensor y =
        at::cat({rotate(k.slice(2, 0, rotated), p.angles), k.slice(2, rotated)}, 2);
    expect_close(gpu::qkv().forward(simple_ops, p).k, y, "result");
    const Qkv from{narrow({9, 5, size}), narrow({9, 5, size}), narrow({9, 5, size})};
    const Qkv to = interleaved();
    const Slot bias = slot(5 * size, true);
    gpu::qkv().backward(simple_ops, p, from, to, {{}, {bias.slot}, {}});
    y.backward(exact(from.k));
    expect_close(to.k, k.grad(), "gradient");
    expect_sum(bias, k.grad().sum(0).view(-1), "bias's gradient");
    EXPECT_TRUE(to.v.equal(from.v));
  }
}

// The longer sequence takes two tiles, and the second tile's window leaves out its first keys.
TEST_P(Layers, CappedAttention) {
  const bool is_long = dtype == at::kFloat && !std::get<1>(GetParam());
  const std::int32_t length = is_long ? 530 : 21;
  const Sequences rows({0, 5, 5 + length}, device);
  AttentionProblem p{narrow({5 + length, is_long ? 2 : 4, 8}),
                     narrow({5 + length, is_long ? 1 : 2, 8}),
                     narrow({5 + length, is_long ? 1 : 2, 8}),
                     &rows,
                     &rows,
                     0.7,
                     /*causal=*/true,
                     /*window=*/is_long ? 300 : 9,
                     mask(5 + length, 0.2)};
  p.soft_cap = 1.5;
  const Sequences host_rows(rows.offsets, at::kCPU);
  const auto leaf = [](const at::Tensor& x) {
    return x.cpu().to(at::kFloat, false, true).requires_grad_();
  };
  AttentionProblem host = p;
  std::tie(host.q, host.k, host.v) = std::tuple(leaf(p.q), leaf(p.k), leaf(p.v));
  host.queries = host.keys = &host_rows;
  host.dropout.row_keys = p.dropout.row_keys.cpu();
  const at::Tensor expected = reference::attention().forward(host).output;
  const at::Tensor d_output = narrow(p.q.sizes());
  expected.backward(d_output.cpu().to(at::kFloat));

  const AttentionResult result = gpu::capped_attention().forward(p);
  const AttentionGradients d{narrow(p.q.sizes()), narrow(p.k.sizes()), narrow(p.v.sizes())};
  gpu::capped_attention().backward(p, result, d_output, d);
  // In half precision the scores, the probabilities and their gradients are each rounded too.
  const double roundings = dtype == at::kFloat ? 0 : dtype == at::kHalf ? 0x1p-9 : 0x1p-6;
  expect_close(result.output, expected, "output", roundings);
  expect_close(d.q, host.q.grad(), "q's gradient", roundings);
  expect_close(d.k, host.k.grad(), "k's gradient", roundings);
  expect_close(d.v, host.v.grad(), "v's gradient", roundings);
}

// As in an encoder's last layer, q has fewer rows.
TEST_P(Layers, GradientsAreCopiedAndSummedWithoutRope) {
  for (const std::int64_t size : {13, 96}) {
    const Qkv from{narrow({4, 3, size}), narrow({1030, 3, size}), narrow({1030, 3, size})};
    const std::vector<at::Tensor> stacked = narrow({1030, 6, size}).chunk(2, 1);
    const Qkv to{narrow({4, 3, size}), stacked[0], stacked[1]};
    const std::array slots = {slot(3 * size, false), slot(3 * size, true)};
    gpu::qkv().backward(simple_ops, {to}, from, to, {{slots[0].slot}, {}, {slots[1].slot}});
    EXPECT_TRUE(to.q.equal(from.q) && to.k.equal(from.k) && to.v.equal(from.v));
    expect_sum(slots[0], exact(from.q).sum(0).view(-1), "q bias's gradient");
    expect_sum(slots[1], exact(from.v).sum(0).view(-1), "v bias's gradient");
  }
}

TEST_P(Layers, PaddingAndItsBias) {
  const Sequences ragged({0, 19, 20, 27}, device);
  const Sequences even({0, 2, 4, 6}, device);
  const at::Tensor x = narrow({27, 5, 91}).narrow(1, 1, 3);
  const at::Tensor other = narrow({6, 1, 8});
  const gpu::PaddedBatch batch = gpu::pad({{x, &ragged}, {other, &even}}, /*with_bias=*/true);
  const at::Tensor expected = x.new_zeros({3, 19, 3, 91});
  const at::Tensor bias = x.new_full({3, 19}, -INFINITY);
  for (std::int64_t i = 0; i < 3; ++i) {
    expected[i]
        .narrow(0, 0, ragged.length(i))
        .copy_(x.narrow(0, ragged.offsets[i], ragged.length(i)));
    bias[i].narrow(0, 0, ragged.length(i)).zero_();
  }
  EXPECT_TRUE(batch.tensors[0].equal(expected));
  EXPECT_TRUE(batch.bias.equal(bias));
  EXPECT_TRUE(batch.tensors[1].is_alias_of(other));
  const auto packed = gpu::unpad({{place(expected, dtype), &ragged}, {batch.tensors[1], &even}});
  EXPECT_TRUE(packed[0].equal(x) && packed[1].equal(other));
}

TEST_P(Layers, CrossEntropy) {
  for (const auto& [classes, columns] : {Shape{3, 3}, {61, 64}, {260, 301}, {20001, 20032}}) {
    const at::Tensor logits = narrow({5, columns}, 4);
    logits[0].add_(90);  // Its exponentials overflow unless the maximum is subtracted.
    logits[1][1] = -INFINITY;
    const at::Tensor targets = at::arange(5).mul(classes - 1).floor_divide(4).flip(0).clamp_min(2);
    const at::Tensor x = exact(logits.narrow(1, 0, classes));
    const at::Tensor losses = x.log_softmax(1).gather(1, targets.unsqueeze(1)).neg().squeeze(1);
    losses.sum().mul(64).backward();
    const at::Tensor before = logits.clone();
    expect_close(cuda::cross_entropy(logits, place(targets, at::kLong), classes, {}), losses,
                 "loss");
    EXPECT_TRUE(logits.equal(before));
    expect_close(cuda::cross_entropy(logits, place(targets, at::kLong), classes, scalar(64)),
                 losses, "loss with a gradient");
    expect_close(logits.narrow(1, 0, classes), x.grad(), "gradient");
    EXPECT_FALSE(logits.slice(1, classes).ne(0).any().item<bool>());
  }
}

TEST_P(Layers, CrossEntropyWithASoftCap) {
  const at::Tensor logits = narrow({5, 320}, 20);
  const at::Tensor targets = at::arange(5).mul(75);
  const at::Tensor x = exact(logits.narrow(1, 0, 301));
  const at::Tensor losses =
      x.div(30).tanh().mul(30).log_softmax(1).gather(1, targets.unsqueeze(1)).neg().squeeze(1);
  losses.sum().mul(64).backward();
  expect_close(cuda::capped_cross_entropy(simple_ops, logits, place(targets, at::kLong), 301,
                                          scalar(64), 30),
               losses, "loss");
  expect_close(logits.narrow(1, 0, 301), x.grad(), "gradient");
  EXPECT_FALSE(logits.slice(1, 301).ne(0).any().item<bool>());
}

TEST_P(Layers, CrossEntropyWithAWeightPerRow) {
  const at::Tensor logits = narrow({5, 64}, 4);
  const at::Tensor targets = at::arange(5).mul(11);
  const at::Tensor weights = at::arange(5).sub(2).mul(16);
  const at::Tensor x = exact(logits.narrow(1, 0, 61));
  x.log_softmax(1).gather(1, targets.unsqueeze(1)).squeeze(1).mul(weights).neg().sum().backward();
  cuda::cross_entropy(logits, place(targets, at::kLong), 61, place(weights, at::kFloat));
  expect_close(logits.narrow(1, 0, 61), x.grad(), "gradient");
}

TEST_P(Layers, TheLossOfABrokenRowIsNotFinite) {
  for (const float broken : {NAN, INFINITY}) {
    const at::Tensor logits = narrow({2, 3000});
    logits[1][2040] = broken;
    const at::Tensor targets = place(at::arange(2), at::kLong);
    const at::Tensor finite = cuda::cross_entropy(logits, targets, 2990, {}).isfinite().cpu();
    EXPECT_TRUE(finite[0].item<bool>() && !finite[1].item<bool>());
  }
}

INSTANTIATE_TEST_SUITE_P(Kernels, Layers, every_setting());

}  // namespace
}  // namespace lockstep::testing

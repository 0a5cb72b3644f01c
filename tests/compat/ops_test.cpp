#include <lockstep/ops/self_check.h>
#include <lockstep/ops/transfer.h>

#include <set>

#include "support/tensors.h"

namespace compat {
namespace {

class EachOps : public testing::TestWithParam<bool> {
 protected:
  const Ops ops = GetParam() ? fast_ops({}) : reference_ops();
};
INSTANTIATE_TEST_SUITE_P(ReferenceAndFast, EachOps, testing::Bool());

TEST_P(EachOps, MatmulAddsABiasOrItsOwnOutput) {
  const at::Tensor a = noise({3, 4}, 1);
  const at::Tensor b = noise({5, 4}, 2).t();
  const at::Tensor bias = noise({5}, 3);
  const at::Tensor out = at::empty({3, 5}).fill_(NAN);
  ops.matmul(out, a, b, bias);
  ops.matmul(out, a, b, out);
  EXPECT_TRUE(near(out, a.mm(b).mul(2).add(bias)));
}

TEST_P(EachOps, ActivationsMatchAutograd) {
  const at::Tensor x = noise({3, 7}, 1);
  const at::Tensor factor = noise({3, 7}, 2);
  const at::Tensor dy = noise({3, 7}, 3);
  for (const Activation kind : {Activation::kGelu, Activation::kGeluTanh, Activation::kRelu,
                                Activation::kSilu, Activation::kTanh}) {
    const at::Tensor tracked = leaf(x);
    const at::Tensor y = activated(kind, tracked);
    y.backward(dy);
    EXPECT_TRUE(near(ops.activation.forward(kind, x), y, 1e-5));
    EXPECT_TRUE(near(ops.activation.backward(kind, x, dy.clone()), tracked.grad()));
    EXPECT_TRUE(near(ops.activation.gated_forward(kind, x, factor), y.mul(factor)));
    const GatedGradients d = ops.activation.gated_backward(kind, x, factor, dy.clone());
    EXPECT_TRUE(near(d.x, tracked.grad().mul(factor)));
    EXPECT_TRUE(near(d.factor, y.mul(dy)));
  }
}

TEST_P(EachOps, NormsMatchAutograd) {
  for (const bool rms : {false, true}) {
    const NormProblem problem{noise({3, 7}, 1), noise({7}, 2), rms ? at::Tensor() : noise({7}, 3),
                              0.01};
    const at::Tensor x = leaf(problem.x);
    const at::Tensor weight = leaf(problem.weight);
    const at::Tensor y = normalized(x, weight, problem.bias, 0.01);
    const at::Tensor dy = noise({3, 7}, 4);
    y.backward(dy);
    const NormResult result = ops.norm.forward(problem);
    const NormGradients d = ops.norm.backward(problem, result.statistics, dy, noise({3, 7}, 5));
    EXPECT_TRUE(near(result.y, y));
    EXPECT_TRUE(near(d.x, x.grad().add(noise({3, 7}, 5))));
    EXPECT_TRUE(near(d.weight, weight.grad()));
    EXPECT_TRUE(rms || near(d.bias, dy.sum(0)));
  }
}

TEST_P(EachOps, RotaryTurnsThereAndBack) {
  const at::Tensor x = noise({3, 2, 4}, 1);
  const at::Tensor angles = noise({3, 2}, 2);
  const at::Tensor y = x.clone();
  ops.rotary(y, {angles.cos(), angles.sin()}, false);
  EXPECT_TRUE(near(y, rotated(x, angles)));
  ops.rotary(y, {angles.cos(), angles.sin()}, true);
  EXPECT_TRUE(near(y, x));
}

TEST_P(EachOps, AttentionMatchesAutograd) {
  const Sequences sequences({0, 5, 8}, at::kCPU);
  for (const bool causal : {false, true}) {
    const AttentionProblem problem{noise({8, 4, 6}, 1),
                                   noise({8, 2, 6}, 2),
                                   noise({8, 2, 6}, 3),
                                   &sequences,
                                   &sequences,
                                   0.3,
                                   causal,
                                   causal ? 3 : 0};
    const at::Tensor q = leaf(problem.q);
    const at::Tensor k = leaf(problem.k);
    const at::Tensor v = leaf(problem.v);
    const at::Tensor y = attended(q, k, v, at::arange(8).ge(5), 0.3, causal, problem.window);
    const at::Tensor dy = noise({8, 4, 6}, 4);
    y.backward(dy);
    const AttentionResult result = ops.attention.forward(problem);
    const AttentionGradients d{at::empty(q.sizes()), at::empty(k.sizes()), at::empty(v.sizes())};
    ops.attention.backward(problem, result, dy, d);
    EXPECT_TRUE(near(result.output, y));
    EXPECT_TRUE(near(at::cat({d.q, d.k, d.v}, 1), at::cat({q.grad(), k.grad(), v.grad()}, 1)));
  }
}

TEST_P(EachOps, CrossEntropyLeavesItsGradientInTheLogits) {
  const at::Tensor logits = noise({3, 8});
  const at::Tensor targets = at::arange(3).mul(2);
  const at::Tensor tracked = leaf(logits);
  const at::Tensor losses = row_losses(tracked.narrow(1, 0, 5), targets);
  losses.sum().mul(0.5).backward();
  EXPECT_TRUE(near(ops.cross_entropy(logits, targets, 5, {}), losses));
  EXPECT_TRUE(near(ops.cross_entropy(logits, targets, 5, scalar(0.5)), losses));
  EXPECT_TRUE(near(logits, tracked.grad()));
}

TEST_P(EachOps, ADropoutMaskFollowsFromRowKeySiteAndColumn) {
  const std::vector<std::int32_t> keys = {17, 4};
  std::vector<float> factors;
  for (const std::int32_t key : keys) {
    for (std::uint32_t column = 0; column < 32; ++column) {
      const std::uint32_t bits = arithmetic::keyed_bits(arithmetic::keyed_bits(key, 9), column);
      factors.push_back(bits < 0x80000000U ? 0 : 2);
    }
  }
  const at::Tensor x = noise({2, 32}, 1);
  const at::Tensor residual = noise({2, 32}, 2);
  EXPECT_TRUE(near(ops.dropout(x, {upload(keys, at::kCPU), 9, 0.5}, residual, at::kFloat),
                   x.mul(upload(factors, at::kCPU).view({2, 32})).add(residual)));
}

TEST_P(EachOps, AdamWFollowsItsFormula) {
  const at::Tensor g = noise({9}, 2).div(4);
  const at::Tensor first = noise({9}, 3).mul(0.8).add(g, 0.2);
  const at::Tensor second = noise({9}, 4).square().mul(0.9).add(g.square(), 0.1);
  const at::Tensor change = first.div(1 - 0.64).div(second.div(1 - 0.81).sqrt().add(0.01));
  const AdamTensors tensors{
      {noise({9}, 1)}, {noise({9}, 2)}, {noise({9}, 3)}, {noise({9}, 4).square()}};
  ops.adamw(tensors, {{0.1, 0.8, 0.9, 0.01, 0.5}, scalar(2), scalar(4), scalar(0)});
  EXPECT_TRUE(near(tensors.values[0], noise({9}, 1).mul(0.95).sub(change, 0.1)));
  EXPECT_TRUE(near(tensors.first[0], first));
  EXPECT_TRUE(near(tensors.second[0], second));
}

std::set<std::string> failed_ops(const Ops& ops) {
  std::set<std::string> names;
  for (const OpCheck& check : check_ops(ops, {.head_size = 8})) {
    if (!check.passed) names.insert(check.op);
  }
  return names;
}

TEST(SelfCheck, FindsAWrongOpThatItsTwinThenReplaces) {
  Ops ops = fast_ops({});
  ops.activation.forward = [](Activation /*kind*/, const at::Tensor& x) { return x.clone(); };
  EXPECT_TRUE(failed_ops(ops).contains("activation"));
  use_twin(ops, "activation");
  EXPECT_TRUE(failed_ops(ops).empty());
}

TEST(SelfCheck, ListsTheSameOpsWhateverEachRankPluggedIn) {
  const auto listed = [](const Ops& ops) {
    std::string names;
    for (const OpCheck& check : check_ops(ops, {.head_size = 8})) names += check.op + " ";
    return names;
  };
  Ops ops = fast_ops({});
  const std::string before = listed(ops);
  ops.matmul = reference::matmul;
  EXPECT_EQ(listed(ops), before);
}

}  // namespace
}  // namespace compat

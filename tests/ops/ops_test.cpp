#include "lockstep/ops/ops.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/randn.h>
#include <gtest/gtest.h>

#include "lockstep/ops/self_check.h"
#include "support/first_gpu.h"
#include "support/tensors.h"

namespace lockstep {
namespace {

std::vector<OpCheck> checks_that_ran(const Ops& ops, const OpsTarget& target) {
  std::vector<OpCheck> checks = check_ops(ops, target);
  std::erase_if(checks, [](const OpCheck& check) { return check.detail.empty(); });
  return checks;
}

using testing::relative_error;

class OnDevice : public ::testing::TestWithParam<at::ScalarType> {
 protected:
  void SetUp() override {
    target = testing::test_target(GetParam());
    if (testing::lacks_type(target)) GTEST_SKIP() << "this GPU has no bf16";
  }

  OpsTarget target;
};

TEST_P(OnDevice, EveryFastOpAgreesWithItsTwin) {
  for (const bool decoder : {true, false}) {
    for (const std::int64_t head_size : {8, 20, 64, 128}) {
      target.head_size = head_size;
      target.attention_dropout = true;
      target.causal = target.windowed = target.quantized_state = decoder;
      target.grouped_keys = target.rms_norm = target.rotary = decoder && head_size != 64;
      target.qk_norm = target.adafactor = head_size == 128;
      target.gated_mlp = head_size != 20;
      target.activation = decoder ? Activation::kSilu : Activation::kGelu;
      target.hidden = 3 * head_size;
      // As in Gemma 2, GPT-NeoX and ModernBERT.
      target.capped_scores = target.capped_logits = decoder && head_size == 20;
      target.interleaved_heads = target.unbiased_norm = head_size == 64;
      target.rotary = target.rotary || target.interleaved_heads;
      target.unrotated = target.interleaved_heads ? 48 : 0;
      target.windowed = decoder || head_size == 64;
      const std::vector<OpCheck> checks = checks_that_ran(fast_ops(target), target);
      ASSERT_GE(checks.size(), 5);
      for (const OpCheck& check : checks)
        EXPECT_TRUE(check.passed) << check.op << ": " << check.detail;
    }
  }
}

TEST(CpuMatmul, ShortBatchesAgreeWithDoublePrecision) {
  const at::Generator generator = at::detail::createCPUGenerator(3);
  // Covers every tile height, one panel and several, and a partial last panel.
  for (const std::int64_t m : {1, 2, 3, 4, 5, 6, 131}) {
    for (const auto& [n, k] : {std::pair{64, 16}, {320, 1552}}) {
      const at::Tensor a = at::randn({m, k + 3}, generator).narrow(1, 1, k);
      for (const at::Tensor& b : {at::randn({k, n}, generator), at::randn({n, k}, generator).t()}) {
        const at::Tensor expected = a.to(at::kDouble).mm(b.to(at::kDouble));
        const at::Tensor out = a.new_full({m, n}, NAN);
        cpu::matmul(out, a, b, {});
        EXPECT_LT(relative_error(out, expected), 2e-6) << m << " " << n;
        cpu::matmul(out, a, b, out);
        EXPECT_LT(relative_error(out, expected.mul(2)), 2e-6) << m << " " << n;
      }
    }
  }
}

TEST_P(OnDevice, DropoutKeepsTheRightFractionIndependently) {
  const at::Tensor ones = at::ones({1024, 1024}, at::device(target.device).dtype(target.dtype));
  // Neighbouring keys are the hard case for a hash.
  const at::Tensor keys = at::arange(1024, at::kInt).to(target.device);
  const auto mask = [&](std::uint32_t site) {
    return fast_ops(target).dropout(ones, {keys, site, 0.2}, {}, at::kFloat).cpu().sub(1);
  };
  const at::Tensor first = mask(0);
  // Each figure has a standard deviation of at most 5e-4.
  constexpr double kTolerance = 2.5e-3;
  EXPECT_NEAR(first.mean().item<double>(), 0, kTolerance);
  EXPECT_NEAR(first.eq(-1).mean(at::kDouble).item<double>(), 0.2, kTolerance);
  for (const at::Tensor& other : {mask(1), first.roll(1, 0), first.roll(1, 1), first.t()}) {
    EXPECT_NEAR(first.mul(other).mean().item<double>(), 0, kTolerance);
  }
}

TEST_P(OnDevice, TheLossOfABrokenRowIsNotFinite) {
  for (const float broken : {NAN, INFINITY}) {
    const at::Tensor logits = at::ones({2, 64}, target.dtype);
    logits[1][40] = broken;
    const at::Tensor targets = at::ones({2}, at::kLong).to(target.device);
    const at::Tensor losses =
        fast_ops(target).cross_entropy(logits.to(target.device), targets, 60, {}).cpu();
    EXPECT_NEAR(losses[0].item<double>(), std::log(60), 1e-5);
    EXPECT_FALSE(losses[1].isfinite().item<bool>());
  }
}

INSTANTIATE_TEST_SUITE_P(Ops, OnDevice, ::testing::Values(at::kFloat, at::kBFloat16, at::kHalf));

/// Forward and backward through one implementation, as [q, k, v, output].
at::Tensor attend(const AttentionOp& op, const AttentionProblem& problem,
                  const at::Tensor& d_output) {
  at::Tensor all = d_output.new_empty({4, d_output.size(0), d_output.size(1), d_output.size(2)});
  const AttentionResult result = op.forward(problem);
  op.backward(problem, result, d_output, {all[0], all[1], all[2]});
  all[3].copy_(result.output);
  return all;
}

TEST(Attention, DropsTheSameScoresAsTheReferenceAcrossTiles) {
  const at::Generator generator = at::detail::createCPUGenerator(3);
  const Sequences rows({0, 63, 127, 192, 193, 393}, at::kCPU);
  const at::Tensor x = at::randn({4, 393, 3, 16}, generator);
  for (const auto& [causal, window] :
       {std::pair{false, 0}, {true, 0}, {true, 1}, {true, 64}, {true, 70}}) {
    const AttentionProblem problem{x[0],   x[1],   x[2],
                                   &rows,  &rows,  0.3,
                                   causal, window, {at::arange(393, at::kInt).mul(-77), 5, 0.3}};
    EXPECT_LT(relative_error(attend(cpu::attention(), problem, x[3]),
                             attend(reference::attention(), problem, x[3])),
              1e-5)
        << window;
  }
}

TEST(Attention, LocalAndCappedScoresAgreeWithTheReferenceAcrossTiles) {
  const at::Generator generator = at::detail::createCPUGenerator(3);
  const Sequences rows({0, 63, 127, 192, 193, 393}, at::kCPU);
  const at::Tensor x = at::randn({4, 393, 3, 16}, generator);
  for (const std::int64_t reach : {0, 1, 64, 70}) {
    AttentionProblem problem{x[0], x[1], x[2], &rows, &rows, 0.3, /*causal=*/reach == 0};
    problem.dropout = {at::arange(393, at::kInt).mul(-77), 5, 0.3};
    problem.reach = reach;
    problem.soft_cap = problem.causal ? 1.5 : 0;
    EXPECT_LT(relative_error(attend(cpu::attention(), problem, x[3]),
                             attend(reference::attention(), problem, x[3])),
              1e-5)
        << reach;
  }
}

TEST(Attention, TheReferenceDropoutGradientMatchesAutograd) {
  const at::Generator generator = at::detail::createCPUGenerator(4);
  const Sequences rows({0, 9, 30}, at::kCPU);
  const at::Tensor x = at::randn({3, 30, 2, 8}, generator).requires_grad_();
  const at::Tensor d_output = at::randn({30, 2, 8}, generator);
  const auto problem = [&](const at::Tensor& qkv) {
    return AttentionProblem{
        qkv[0], qkv[1], qkv[2], &rows, &rows, 0.5, true, 6, {at::arange(30, at::kInt), 1, 0.4}};
  };
  reference::attention().forward(problem(x)).output.backward(d_output);
  EXPECT_LT(
      relative_error(attend(reference::attention(), problem(x.detach()), d_output).narrow(0, 0, 3),
                     x.grad()),
      1e-5);
}

TEST(Exponential, MatchesStdExpUpToRounding) {
  for (int tenth = -599; tenth < 800; ++tenth) {
    const float x = static_cast<float>(tenth) / 10;
    EXPECT_NEAR(arithmetic::exponential(x) / std::exp(static_cast<double>(x)), 1, 3e-7) << x;
  }
  EXPECT_EQ(arithmetic::exponential(-INFINITY), 0);
  EXPECT_TRUE(std::isnan(arithmetic::exponential(NAN)));
}

TEST(QuantizedState, RoundsWithoutBias) {
  using namespace arithmetic;
  constexpr int kDraws = 20000;
  for (const float value : {1.0F, 0.3F, 0.999F, 1e-4F}) {
    double first = 0;
    double second = 0;
    for (int i = 0; i < kDraws; ++i) {
      first += decode_first(encode_first(-value, 1, keyed_bits(9, i)), 1);
      second += decode_second(encode_second(value * value, 1, keyed_bits(9, i)), 1);
    }
    EXPECT_NEAR(first / kDraws / value, -1, 2e-3);
    EXPECT_NEAR(second / kDraws / value / value, 1, 2e-3);
  }
  EXPECT_EQ(decode_first(encode_first(0, 1, ~0U), 1), 0);
  EXPECT_GT(decode_second(encode_second(0, 1, 0), 1), 0);
}

TEST(AdamW, AgreesWithATensFusedKernel) {
  Ops ops = fast_ops({});
  ops.adamw = gpu::adamw;
  const OpCheck check = check_ops(ops, {}).back();
  EXPECT_EQ(check.op, "adamw");
  EXPECT_TRUE(check.passed) << check.detail;
}

TEST(SelfCheck, FindsAWrongOpAndOneThatThrows) {
  Ops ops = fast_ops({});
  ops.dropout = [](const at::Tensor& x, const DropoutMask& mask, const at::Tensor& residual,
                   at::ScalarType dtype) {
    return cpu::dropout(x, {mask.row_keys, mask.site + 1, mask.rate}, residual, dtype);
  };
  ops.attention = gpu::flash_attention();
  std::vector<std::string> failed;
  for (const OpCheck& check : check_ops(ops, {})) {
    if (check.passed) continue;
    failed.push_back(check.op);
    use_twin(ops, check.op);
  }
  EXPECT_EQ(failed, (std::vector<std::string>{"dropout", "attention"}));
  for (const OpCheck& check : check_ops(ops, {})) EXPECT_TRUE(check.passed) << check.op;
}

TEST(FusedOps, UseASimpleOpThatTheCallerOverrode) {
  Ops ops = fast_ops({});
  const ResidualNormProblem problem{{at::ones({2, 4}), at::ones({4})}};
  const auto sum_of_y = [&] {
    return ops.fused_in_use().residual_norm.forward(ops, problem).y.sum().item<float>();
  };
  EXPECT_EQ(ops.fused_in_use().residual_norm.forward, cpu::residual_norm().forward);
  EXPECT_FLOAT_EQ(sum_of_y(), 8);
  ops.norm.forward = [](const NormProblem& p) { return NormResult{p.x.mul(3)}; };
  EXPECT_FLOAT_EQ(sum_of_y(), 24);
  EXPECT_EQ(ops.fused_in_use().mlp_activation.forward, cpu::mlp_activation().forward);
}

TEST(SelfCheck, ComparesNoFunctionWithItself) {
  EXPECT_TRUE(checks_that_ran(reference_ops(), {.rms_norm = true, .rotary = true}).empty());
  // On a GPU this is the reference matmul, so a bug that both share has to show against fp64.
  Ops ops = reference_ops();
  ops.matmul = gpu::matmul;
  const std::vector<OpCheck> checks = checks_that_ran(ops, {});
  ASSERT_EQ(checks.size(), 1);
  EXPECT_TRUE(checks[0].passed);
  EXPECT_NE(checks[0].detail, "relative error 0.0e+00");
}

TEST(SelfCheck, UsesTheModelsWidths) {
  Ops ops = fast_ops({});
  ops.fused.residual_norm.forward = [](const Ops& all, const ResidualNormProblem& problem) {
    ResidualNormResult result = cpu::residual_norm().forward(all, problem);
    if (result.y.size(1) == 896) result.y.select(1, 895).zero_();
    return result;
  };
  for (const std::int64_t hidden : {64, 896}) {
    for (const OpCheck& check : check_ops(ops, {.hidden = hidden}))
      EXPECT_EQ(check.passed, hidden != 896 || check.op != "residual_norm") << check.op;
  }
}

}  // namespace
}  // namespace lockstep

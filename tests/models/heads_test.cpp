#include "lockstep/models/heads.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/randint.h>
#include <ATen/ops/randn.h>
#include <gtest/gtest.h>

#include "support/tensors.h"

namespace lockstep {
namespace {

using testing::relative_error;

constexpr std::int64_t kVocabulary = 50257;
constexpr std::int64_t kRows = 701;  // Two chunks.

class LargeTokenHead : public ::testing::Test {
 protected:
  LargeTokenHead() {
    parameters.allocate(at::kCPU, at::kFloat, 1);
    parameters.allocate_gradients();
    weight.value.normal_(0, 1, generator);
  }

  Parameters parameters;
  Parameter& weight = parameters.add("head", {kVocabulary, 8}, ParameterRole::kVocabulary);
  const at::Generator generator = at::detail::createCPUGenerator(1);
};

TEST_F(LargeTokenHead, TakesALargeBatchInChunksWithAutogradsGradients) {
  ASSERT_GT(kRows * kVocabulary * 4, TokenHead::logit_budget(at::kCPU));
  weight.gradient.fill_(NAN);
  const at::Tensor hidden = at::randn({kRows, 8}, generator).requires_grad_();
  const Batch batch{.targets = at::randint(kVocabulary, {kRows}, generator)};

  Ops ops = fast_ops({});
  ops.cross_entropy = [](const at::Tensor& logits, const at::Tensor& targets, std::int64_t classes,
                         const at::Tensor& scale) {
    EXPECT_LE(logits.storage().nbytes(), TokenHead::logit_budget(at::kCPU));
    return cpu::cross_entropy(logits, targets, classes, scale);
  };
  const at::Tensor scale = weight.value.new_ones({}).div(kRows);
  const TokenHead::Loss loss =
      TokenHead(weight).loss(hidden.detach(), {.ops = &ops, .batch = &batch}, scale);

  const at::Tensor table = weight.value.clone().requires_grad_();
  const at::Tensor expected = at::cross_entropy_loss(hidden.mm(table.t()), batch.targets);
  expected.backward();
  EXPECT_LT(relative_error(loss.sum.mul(scale), expected), 1e-5);
  EXPECT_LT(relative_error(loss.d_hidden, hidden.grad()), 1e-4);
  EXPECT_LT(relative_error(weight.gradient.narrow(0, 0, kVocabulary), table.grad()), 1e-4);
  EXPECT_EQ(weight.gradient.slice(0, kVocabulary).abs().sum().item<float>(), 0)
      << "the padding rows";
}

TEST_F(LargeTokenHead, GivesLogProbabilitiesAndTakesAWeightPerRow) {
  const at::Tensor hidden = at::randn({kRows, 8}, generator).requires_grad_();
  const at::Tensor row_weights = at::randn({kRows}, generator);
  const Batch batch{.targets = at::randint(kVocabulary, {kRows}, generator)};

  const at::Tensor table = weight.value.clone().requires_grad_();
  const at::Tensor expected =
      hidden.mm(table.t()).log_softmax(1).gather(1, batch.targets.unsqueeze(1)).squeeze(1);
  expected.mul(row_weights).neg().sum().backward();

  const TokenHead head(weight);
  for (const bool fast : {true, false}) {
    const Ops ops = fast ? fast_ops({}) : reference_ops();
    parameters.forget_gradients();
    const Pass pass{.ops = &ops, .batch = &batch};
    EXPECT_LT(relative_error(head.log_probabilities(hidden.detach(), pass), expected), 1e-5);
    const TokenHead::Loss loss = head.loss(hidden.detach(), pass, row_weights);
    EXPECT_LT(relative_error(loss.sum, expected.sum().neg()), 1e-5);
    EXPECT_LT(relative_error(loss.d_hidden, hidden.grad()), 1e-4);
    EXPECT_LT(relative_error(weight.gradient.narrow(0, 0, kVocabulary), table.grad()), 1e-4);
  }
}

}  // namespace
}  // namespace lockstep

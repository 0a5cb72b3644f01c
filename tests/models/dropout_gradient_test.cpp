#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/randn.h>
#include <gtest/gtest.h>

#include "small_model.h"

namespace lockstep {
namespace {

/// transformers cannot reproduce our dropout masks, so with dropout on, the hand-written backward
/// pass is checked against finite differences of the forward pass instead.
class DropoutGradient : public ::testing::TestWithParam<const char*> {};

TEST_P(DropoutGradient, IsTheSlopeOfTheForwardPass) {
  const Architecture architecture = testing::describe_small(GetParam(), /*dropout=*/0.3);
  const at::Generator generator = at::detail::createCPUGenerator(2);
  const auto owned = testing::random_model(architecture, generator);
  const Model& model = *owned;
  const std::vector<std::int32_t> tokens = {2, 5, 7, 3, 9, 4, 4};
  const std::vector<SequenceInput> inputs = {
      {.tokens = tokens, .outputs = architecture.decoder ? 7 : 1, .dropout_key = 1},
      {.tokens = std::span(tokens).first(4), .dropout_key = 2}};
  const Batch batch = pack(inputs, architecture, at::kCPU);
  const Ops ops = fast_ops({});
  const auto forward = [&](Pass& pass) {
    const at::Tensor hidden = model.body.forward(pass);
    return model.classifier ? model.classifier->forward(hidden, pass) : hidden;
  };

  Pass pass{.ops = &ops, .batch = &batch, .training = true};
  const at::Tensor weights = at::randn(forward(pass).sizes(), generator);
  model.body.backward(model.classifier ? model.classifier->backward(weights, pass) : weights, pass);
  EXPECT_TRUE(pass.kept.empty());

  const at::Tensor& values = model.parameters.values();
  const at::Tensor start = values.clone();
  const auto objective = [&](const at::Tensor& change) {
    values.copy_(start.add(change));
    Pass again{.ops = &ops, .batch = &batch, .training = true};
    return forward(again).mul(weights).sum(at::kDouble).item<double>();
  };
  const at::Tensor& gradient = model.parameters.gradients();
  const auto norm = gradient.norm().item<double>();
  const at::Tensor step = gradient.mul(1e-3 / norm);
  EXPECT_NEAR((objective(step) - objective(step.neg())) / 2e-3 / norm, 1, 2e-3);
}

INSTANTIATE_TEST_SUITE_P(
    Families, DropoutGradient,
    ::testing::Values(
        R"({"model_type": "gpt2", "n_layer": 2, "n_embd": 16, "n_head": 2})",
        R"({"model_type": "qwen3", "num_hidden_layers": 2, "hidden_size": 16, "head_dim": 8,
            "num_attention_heads": 4, "num_key_value_heads": 2, "intermediate_size": 24})",
        R"({"model_type": "gpt2", "n_layer": 2, "n_embd": 16, "n_head": 2,
            "adapt": ["transformer.h.0.attn.c_attn", "transformer.h.1.mlp.c_proj"]})",
        R"({"model_type": "gpt_neox", "num_hidden_layers": 2, "hidden_size": 16,
            "num_attention_heads": 2, "intermediate_size": 24})",
        R"({"model_type": "gemma2", "num_hidden_layers": 2, "hidden_size": 16, "head_dim": 8,
            "intermediate_size": 24, "query_pre_attn_scalar": 8, "attn_logit_softcapping": 1})",
        R"({"model_type": "modernbert", "num_hidden_layers": 2, "hidden_size": 16,
            "num_attention_heads": 2, "intermediate_size": 24, "local_attention": 4,
            "classifier_pooling": "mean", "mlp_bias": true})",
        R"({"model_type": "electra", "num_hidden_layers": 2, "hidden_size": 16, "embedding_size": 8,
                          "num_attention_heads": 2, "intermediate_size": 24})"));

}  // namespace
}  // namespace lockstep

// Structures that no family has yet, against the same model written in ATen with autograd.

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/rms_norm.h>
#include <ATen/ops/silu.h>
#include <gtest/gtest.h>

#include <map>

#include "lockstep/ops/transfer.h"
#include "small_model.h"
#include "support/tensors.h"

namespace lockstep {
namespace {

class Reference {
 public:
  explicit Reference(const Model& model) : model_(model.architecture) {
    for (const Parameter& parameter : model.parameters)
      weights[parameter.name] = parameter.value.to(at::kDouble).requires_grad_();
  }

  /// The hidden states of one sequence.
  at::Tensor body(const at::Tensor& tokens) {
    at::Tensor x = weights["model.embed_tokens.weight"].index_select(0, tokens);
    for (const LayerSpec& layer : model_.layer_specs) {
      if (layer.residual == ResidualForm::kPreNorm) {
        x = x.add(attention(norm(x, layer.attention_norm), layer.attention));
        x = x.add(mlp(norm(x, layer.mlp_norm), layer.mlp));
      } else {
        x = norm(x.add(attention(x, layer.attention)), layer.attention_norm);
        x = norm(x.add(mlp(x, layer.mlp)), layer.mlp_norm);
      }
    }
    return norm(x, {"model.norm", model_.hidden, true, model_.norm_epsilon});
  }

  at::Tensor linear(const at::Tensor& x, const std::string& name) {
    const auto bias = weights.find(name + ".bias");
    return at::linear(x, weights[name + ".weight"],
                      bias != weights.end() ? bias->second : at::Tensor());
  }

  std::map<std::string, at::Tensor> weights;

 private:
  at::Tensor norm(const at::Tensor& x, const NormSpec& spec) {
    const at::Tensor weight = weights[spec.name + ".weight"];
    if (spec.rms) return at::rms_norm(x, {spec.size}, weight, spec.epsilon);
    return at::layer_norm(x, {spec.size}, weight, weights[spec.name + ".bias"], spec.epsilon);
  }

  at::Tensor mlp(const at::Tensor& x, const MlpSpec& spec) {
    const at::Tensor up = linear(x, spec.up.name);
    return linear(spec.gate ? at::silu(linear(x, spec.gate->name)).mul(up) : at::gelu(up),
                  spec.down.name);
  }

  [[nodiscard]] at::Tensor rope(const at::Tensor& x, const AttentionSpec& spec) const {
    if (!spec.rope_table) return x;
    const std::vector<float>& frequencies =
        spec.rope_table == 0 ? model_.rotary_frequencies : model_.more_rope_tables[0].frequencies;
    const at::Tensor angles =
        at::arange(x.size(1), at::kDouble).outer(upload(frequencies, at::kCPU)).repeat({1, 2});
    const std::vector<at::Tensor> halves = x.chunk(2, -1);
    return x.mul(angles.cos()).add(at::cat({halves[1].neg(), halves[0]}, -1).mul(angles.sin()));
  }

  at::Tensor attention(const at::Tensor& x, const AttentionSpec& spec) {
    std::vector<at::Tensor> parts;
    parts.reserve(spec.qkv.size());
    for (const LinearSpec& projection : spec.qkv) parts.push_back(linear(x, projection.name));
    parts = at::cat(parts, 1)
                .unflatten(1, {-1, spec.head_size})
                .transpose(0, 1)
                .split_with_sizes({spec.heads, spec.key_heads, spec.key_heads});
    const std::int64_t group = spec.heads / spec.key_heads;
    const at::Tensor keys = rope(parts[1], spec).repeat_interleave(group, 0);
    at::Tensor scores = rope(parts[0], spec).matmul(keys.transpose(1, 2)).mul(spec.scale);
    if (spec.causal) {
      const at::Tensor distance = at::arange(x.size(0)).unsqueeze(1).sub(at::arange(x.size(0)));
      const std::int64_t window = spec.window > 0 ? spec.window : x.size(0);
      scores = scores.masked_fill(distance.lt(0).logical_or(distance.ge(window)), -INFINITY);
    }
    const at::Tensor attended = scores.softmax(-1).matmul(parts[2].repeat_interleave(group, 0));
    return linear(attended.transpose(0, 1).flatten(1), spec.output.name);
  }

  Architecture model_;
};

/// Three layers, no two of which are alike.
Architecture mixed_architecture(ResidualForm residual, bool causal, HeadKind head) {
  Architecture model = testing::describe_small(
      R"({"model_type": "llama", "num_hidden_layers": 3, "hidden_size": 16, "head_dim": 8,
          "num_attention_heads": 4, "num_key_value_heads": 2, "intermediate_size": 24})",
      /*dropout=*/0);
  model.head = head;
  model.names.head_dense = "dense";
  model.more_rope_tables = {{{0.9F, 0.5F, 0.3F, 0.2F}}};
  std::vector<LayerSpec> layers;
  for (std::int64_t i = 0; i < 3; ++i) {
    layers.push_back(default_layer_spec(model, i));
    layers[i].residual = residual;
    layers[i].attention.causal = causal;
  }
  layers[0].attention.qkv = {{"fused", model.hidden, (4 + 2 + 2) * model.head_size, false}};
  layers[0].mlp_norm.rms = false;
  layers[1].attention.rope_table = 1;
  layers[1].attention.window = causal ? 3 : 0;
  layers[1].attention.scale = 0.2;
  layers[1].mlp = {{"up", model.hidden, 40}, {"down", 40, model.hidden}};
  layers[2].attention.rope_table.reset();
  model.layer_specs = std::move(layers);
  return model;
}

class Specs : public ::testing::TestWithParam<std::tuple<ResidualForm, bool, HeadKind>> {};

TEST_P(Specs, GiveAutogradsOutputsAndGradients) {
  const auto [residual, causal, head] = GetParam();
  const at::Generator generator = at::detail::createCPUGenerator(3);
  const auto model = testing::random_model(mixed_architecture(residual, causal, head), generator);
  const std::vector<std::int32_t> tokens = {2, 5, 7, 3, 9, 4, 4};
  const SequenceInput input{.tokens = tokens, .output_spans = {{1, 3}, {5, 7}}};
  Batch batch = pack({&input, 1}, model->architecture, at::kCPU);
  const at::Tensor rows = upload(std::vector<std::int64_t>{1, 2, 5, 6}, at::kCPU);
  batch.targets = rows;
  const Ops ops = fast_ops({});
  Pass pass{.ops = &ops, .batch = &batch, .training = true};
  const at::Tensor hidden = model->body.forward(pass);

  Reference reference(*model);
  at::Tensor expected = reference.body(batch.tokens).index_select(0, rows);
  EXPECT_LT(testing::relative_error(hidden, expected), 1e-5);
  ASSERT_EQ(model->classifier.has_value(), head == HeadKind::kClassifier);
  if (model->classifier) {
    const at::Tensor d_logits =
        at::randn(model->classifier->forward(hidden, pass).sizes(), generator);
    model->body.backward(model->classifier->backward(d_logits, pass), pass);
    expected = reference.linear(reference.linear(expected, "dense").tanh(), "lm_head");
    expected.mul(d_logits).sum().backward();
  } else {
    model->body.backward(model->token_head->loss(hidden, pass, hidden.new_ones({})).d_hidden, pass);
    expected = reference.linear(expected, "lm_head").log_softmax(1);
    expected.gather(1, rows.unsqueeze(1)).neg().sum().backward();
  }
  for (const Parameter& parameter : model->parameters) {
    const at::Tensor gradient = parameter.gradient.narrow(0, 0, parameter.shape[0]);
    EXPECT_LT(testing::relative_error(gradient, reference.weights[parameter.name].grad()), 1e-4)
        << parameter.name;
  }
}

INSTANTIATE_TEST_SUITE_P(
    Structures, Specs,
    ::testing::Combine(::testing::Values(ResidualForm::kPreNorm, ResidualForm::kPostNorm),
                       ::testing::Bool(),
                       ::testing::Values(HeadKind::kToken, HeadKind::kClassifier)));

TEST(UnsupportedSpecs, AreRefused) {
  const Architecture base = mixed_architecture(ResidualForm::kPreNorm, false, HeadKind::kToken);
  const auto build = [&](const std::function<void(LayerSpec&)>& change) {
    Architecture changed = base;
    change(changed.layer_specs[2]);
    const Model model(changed);
  };
  EXPECT_THROW(build([](LayerSpec& layer) { layer.attention.window = 2; }), c10::Error);
  EXPECT_THROW(build([](LayerSpec& layer) { layer.attention.head_size = 4; }), c10::Error);
  EXPECT_THROW(build([](LayerSpec& layer) { layer.attention.qk_norm.emplace(); }), c10::Error);
  EXPECT_THROW(build([](LayerSpec& layer) { layer.residual = ResidualForm::kPostNorm; }),
               c10::Error);
}

}  // namespace
}  // namespace lockstep

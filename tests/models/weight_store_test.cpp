#include <ATen/ops/full.h>
#include <gtest/gtest.h>

#include <map>
#include <set>

#include "small_model.h"

namespace lockstep {
namespace {

/// Behaves as a sharded store would. A group's weights exist only while it is acquired, and its
/// gradients only until they are finished. Whatever a layer must not read is NaN.
class TransientStore final : public WeightStore {
 public:
  explicit TransientStore(Parameters& parameters) : parameters_(&parameters) {
    const auto take = [this](const Parameter& parameter) {
      weights_[&parameter] = parameter.operand.clone();
      parameter.operand.fill_(NAN);
    };
    std::ranges::for_each(parameters, take);
    std::ranges::for_each(parameters.frozen(), take);
    parameters.gradients().fill_(NAN);
    parameters.set_store(*this);
  }

  void prefetch(const WeightGroup& group) override { prefetched_.insert(group.index); }

  void acquire(const WeightGroup& group) override {
    EXPECT_EQ(acquired_, nullptr);
    acquired_ = &group;
    if (prefetched_.erase(group.index) == 0) unannounced.insert(group.index);
    for (at::Tensor& buffer : buffers_) buffer = poisoned();
    for (const auto& [parameter, weight] : weights_) {
      if (parameter->group.get() == &group) operand(*parameter).copy_(weight);
    }
  }

  void release(const WeightGroup& /*group*/) noexcept override {
    for (const at::Tensor& buffer : buffers_) buffer.fill_(NAN);
    acquired_ = nullptr;
  }

  [[nodiscard]] at::Tensor operand(const Parameter& parameter) const override {
    EXPECT_EQ(parameter.group.get(), acquired_) << parameter.name;
    // Offsets count separately among trained parameters, frozen matrices and frozen vectors.
    const int frozen_kind = parameter.is_matrix() ? 1 : 2;
    return view_in(buffers_.at(parameter.frozen ? frozen_kind : 0), parameter);
  }

  [[nodiscard]] at::Tensor value(const Parameter& parameter) const override {
    return operand(parameter).narrow(0, 0, parameter.shape[0]);
  }

  GradientSlot claim_gradient(Parameter& parameter) override {
    EXPECT_LT(parameter.group->index, first_finished) << parameter.name;
    return {view_in(gradients_, parameter), parameter.claim_gradient()};
  }

  void finish_gradients(const WeightGroup& group, const Pass& /*pass*/) override {
    for (const Parameter& parameter : *parameters_) {
      const int index = parameter.group->index;
      if (index >= group.index && index < first_finished)
        parameter.gradient.copy_(view_in(gradients_, parameter));
    }
    first_finished = group.index;
  }

  int first_finished = INT32_MAX;
  /// The groups that were acquired at least once without a prefetch.
  std::set<int> unannounced;

 private:
  static at::Tensor poisoned() { return at::full({1 << 16}, NAN, at::kFloat); }

  static at::Tensor view_in(const at::Tensor& buffer, const Parameter& parameter) {
    const std::vector<std::int64_t> shape = parameter.padded_shape();
    return buffer.narrow(0, parameter.offset, c10::multiply_integers(shape)).view(shape);
  }

  const Parameters* parameters_;
  std::map<const Parameter*, at::Tensor> weights_;
  std::array<at::Tensor, 3> buffers_;
  at::Tensor gradients_ = poisoned();
  const WeightGroup* acquired_ = nullptr;
  std::set<int> prefetched_;
};

/// Runs forward and backward, and returns the head's result.
at::Tensor train_once(const Model& model, bool recompute) {
  const std::vector<std::int32_t> tokens = {2, 5, 7, 3, 9, 4, 4};
  const std::vector<SequenceInput> inputs = {
      {.tokens = tokens, .outputs = model.token_head ? 7 : 1, .dropout_key = 1},
      {.tokens = std::span(tokens).first(4), .dropout_key = 2}};
  Batch batch = pack(inputs, model.architecture, at::kCPU);
  batch.targets = batch.output_index;
  const Ops ops = fast_ops({});
  Pass pass{.ops = &ops, .batch = &batch, .training = true, .recompute = recompute};
  const at::Tensor hidden = model.body.forward(pass);
  if (model.classifier) {
    at::Tensor logits = model.classifier->forward(hidden, pass);
    model.body.backward(model.classifier->backward(logits, pass), pass);
    return logits;
  }
  const TokenHead::Loss loss = model.token_head->loss(hidden, pass, hidden.new_ones({}));
  model.body.backward(loss.d_hidden, pass);
  return loss.sum;
}

class AnotherStore : public ::testing::TestWithParam<std::tuple<const char*, bool>> {};

TEST_P(AnotherStore, GivesTheSameResultAndGradientsBitForBit) {
  const auto [config, recompute] = GetParam();
  const Architecture architecture = testing::describe_small(config, /*dropout=*/0.3);
  const auto resident = testing::random_model(architecture, at::detail::createCPUGenerator(2));
  const auto transient = testing::random_model(architecture, at::detail::createCPUGenerator(2));
  TransientStore store(transient->parameters);

  EXPECT_TRUE(train_once(*transient, recompute).equal(train_once(*resident, recompute)));
  auto expected = resident->parameters.begin();
  for (const Parameter& parameter : transient->parameters)
    EXPECT_TRUE(parameter.gradient.equal((expected++)->gradient)) << parameter.name;
  EXPECT_EQ(store.first_finished, 0);
  for (const int block_group : {1, 2}) EXPECT_FALSE(store.unannounced.contains(block_group));
}

INSTANTIATE_TEST_SUITE_P(
    Families, AnotherStore,
    ::testing::Combine(
        ::testing::Values(
            R"({"model_type": "gpt2", "n_layer": 2, "n_embd": 16, "n_head": 2})",
            R"({"model_type": "qwen3", "num_hidden_layers": 2, "hidden_size": 16, "head_dim": 8,
                "num_attention_heads": 4, "num_key_value_heads": 2, "intermediate_size": 32})",
            R"({"model_type": "qwen2", "num_hidden_layers": 2, "hidden_size": 16,
                "num_attention_heads": 2, "num_key_value_heads": 2, "intermediate_size": 32,
                "adapt": ["model.layers.0.self_attn.v_proj", "model.layers.1.mlp.down_proj"]})",
            R"({"model_type": "electra", "num_hidden_layers": 2, "hidden_size": 16,
                "embedding_size": 8, "num_attention_heads": 2, "intermediate_size": 24})"),
        ::testing::Bool()));

}  // namespace
}  // namespace lockstep

#pragma once

#include <lockstep/data/dataset.h>
#include <lockstep/models/model.h>
#include <lockstep/ops/transfer.h>

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "tensors.h"

namespace compat {

/// What an Architecture means, in fp64 under autograd, on a copy of the weights. It has no dropout.
class Twin {
 public:
  Twin(Architecture model, const Parameters& parameters) : model_(std::move(model)) {
    for (const Parameter& parameter : parameters) weights_[parameter.name] = leaf(parameter.value);
    for (const Parameter& parameter : parameters.frozen())
      weights_[parameter.name] = parameter.value.to(at::kDouble);
  }

  /// Sets the rows that the layers work on.
  void read(const std::vector<SequenceInput>& inputs) {
    std::vector<std::int64_t> tokens, positions, types, sequences, outputs;
    for (std::int64_t sequence = 0; sequence < std::ssize(inputs); ++sequence) {
      const SequenceInput& input = inputs[sequence];
      for (std::int64_t i = 0; i < std::ssize(input.tokens); ++i) {
        if (i >= input.first_output && i - input.first_output < input.outputs)
          outputs.push_back(std::ssize(tokens));
        tokens.push_back(input.tokens[i]);
        positions.push_back(i);
        types.push_back(i >= input.second_type_start ? 1 : 0);
        sequences.push_back(sequence);
      }
    }
    tokens_ = upload(tokens, at::kCPU);
    positions_ = upload(positions, at::kCPU);
    types_ = upload(types, at::kCPU);
    sequences_ = upload(sequences, at::kCPU);
    outputs_ = upload(outputs, at::kCPU);
  }

  [[nodiscard]] const at::Tensor& weight(const std::string& name) const {
    return weights_.at(name);
  }
  [[nodiscard]] at::Tensor output_rows(const at::Tensor& x) const {
    return x.index_select(0, outputs_);
  }

  [[nodiscard]] at::Tensor linear(const std::string& name, const at::Tensor& x,
                                  bool bias = true) const {
    const at::Tensor& matrix = weight(name + ".weight");
    at::Tensor y = x.mm(model_.transposed_weights ? matrix : matrix.t());
    if (bias) y = y.add(weight(name + ".bias"));
    if (!model_.lora || !model_.lora->targets.contains(name)) return y;
    return y.add(x.mm(weight(name + ".lora_A.weight").t()).mm(weight(name + ".lora_B.weight").t()),
                 model_.lora->alpha / static_cast<double>(model_.lora->rank));
  }

  [[nodiscard]] at::Tensor norm(const std::string& name, const at::Tensor& x) const {
    return normalized(x, weight(name + ".weight"),
                      model_.rms_norm ? at::Tensor() : weight(name + ".bias"), model_.norm_epsilon);
  }

  [[nodiscard]] at::Tensor attention(const std::string& prefix, std::int64_t layer,
                                     const at::Tensor& x) const {
    const ModuleNames& names = model_.names;
    std::vector<at::Tensor> qkv;
    qkv.reserve(names.qkv.size());
    for (const std::string& name : names.qkv)
      qkv.push_back(linear(prefix + name, x, model_.qkv_bias));
    if (qkv.size() == 1) qkv = qkv[0].chunk(3, 1);
    for (at::Tensor& part : qkv) part = part.reshape({x.size(0), -1, model_.head_size});
    if (!names.query_norm.empty()) {
      qkv[0] = norm(prefix + names.query_norm, qkv[0]);
      qkv[1] = norm(prefix + names.key_norm, qkv[1]);
    }
    if (!model_.rotary_frequencies.empty()) {
      const at::Tensor angles =
          positions_.to(at::kDouble).unsqueeze(1).mul(upload(model_.rotary_frequencies, at::kCPU));
      for (const int i : {0, 1}) qkv[i] = rotated(qkv[i], angles);
    }
    const LayerAttention& settings = model_.layers[layer];
    const at::Tensor y = attended(qkv[0], qkv[1], qkv[2], sequences_, settings.scale,
                                  model_.decoder, settings.window);
    return linear(prefix + names.attention_output, y.flatten(1), model_.attention_output_bias);
  }

  [[nodiscard]] at::Tensor mlp(const std::string& prefix, const at::Tensor& x) const {
    const ModuleNames& names = model_.names;
    const at::Tensor up = linear(prefix + names.mlp_up, x, model_.mlp_bias);
    const at::Tensor wide =
        names.mlp_gate.empty() ? activated(model_.activation, up)
                               : up.mul(activated(model_.activation, linear(prefix + names.mlp_gate,
                                                                            x, model_.mlp_bias)));
    return linear(prefix + names.mlp_down, wide, model_.mlp_bias);
  }

  [[nodiscard]] at::Tensor block(std::int64_t layer, at::Tensor x) const {
    const ModuleNames& names = model_.names;
    const std::string prefix = names.prefix + names.layer + std::to_string(layer) + ".";
    if (model_.decoder) {
      x = x.add(attention(prefix, layer, norm(prefix + names.attention_norm, x)));
      return x.add(mlp(prefix, norm(prefix + names.mlp_norm, x)));
    }
    x = norm(prefix + names.attention_norm, x.add(attention(prefix, layer, x)));
    return norm(prefix + names.mlp_norm, x.add(mlp(prefix, x)));
  }

  [[nodiscard]] at::Tensor body() const {
    const ModuleNames& names = model_.names;
    at::Tensor x = table(names.token_embedding).index_select(0, tokens_);
    if (!names.position_embedding.empty())
      x = x.add(table(names.position_embedding).index_select(0, positions_));
    if (!names.type_embedding.empty())
      x = x.add(table(names.type_embedding).index_select(0, types_));
    if (!names.embedding_norm.empty()) x = norm(names.prefix + names.embedding_norm, x);
    if (!names.embedding_projection.empty())
      x = linear(names.prefix + names.embedding_projection, x);
    for (std::int64_t layer = 0; layer < std::ssize(model_.layers); ++layer) x = block(layer, x);
    x = output_rows(x);
    return names.final_norm.empty() ? x : norm(names.prefix + names.final_norm, x);
  }

  [[nodiscard]] at::Tensor head(const at::Tensor& x) const {
    const ModuleNames& names = model_.names;
    if (model_.tied_head) return x.mm(table(names.token_embedding).t());
    if (model_.decoder) return x.mm(weight(names.head_output + ".weight").t());
    return linear(names.head_output,
                  activated(model_.head_activation, linear(names.head_dense, x)));
  }

  /// The cross-entropy of a text's predicted tokens, summed.
  at::Tensor text_loss(const Example& example) {
    read({{example.tokens, example.first_target - 1, example.targets}});
    return row_losses(head(body()), tokens_.slice(0, example.first_target)).sum();
  }

  /// Call it after the backward passes of both.
  void expect_gradients(const Parameters& parameters, double tolerance = 2e-4) const {
    for (const Parameter& parameter : parameters) {
      EXPECT_TRUE(parameter.has_gradient) << parameter.name;
      EXPECT_TRUE(near(parameter.gradient.narrow(0, 0, parameter.shape[0]),
                       weight(parameter.name).grad(), tolerance))
          << parameter.name;
    }
    for (const Parameter& parameter : parameters.frozen())
      EXPECT_FALSE(parameter.gradient.defined()) << parameter.name;
  }

 private:
  [[nodiscard]] const at::Tensor& table(const std::string& name) const {
    return weight(model_.names.prefix + name + ".weight");
  }

  Architecture model_;
  std::map<std::string, at::Tensor> weights_;
  at::Tensor tokens_, positions_, types_, sequences_, outputs_;
};

}  // namespace compat

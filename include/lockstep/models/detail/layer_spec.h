#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/ops/activation.h"

// All that a block is built from. Every name is the module's full Hugging Face name.

namespace lockstep {

struct Architecture;

struct LinearSpec {
  std::string name;
  std::int64_t in = 0, out = 0;
  bool bias = true;
  double init_std = 0.02;
};

struct NormSpec {
  std::string name;
  std::int64_t size = 0;
  /// RMSNorm, which has no bias. Otherwise LayerNorm.
  bool rms = false;
  double epsilon = 1e-5;
  /// Of a LayerNorm.
  bool bias = true;
  /// Gemma's norms multiply by 1 + weight.
  bool zero_centred = false;
};

struct QkNormSpec {
  NormSpec query, key;
};

struct AttentionSpec {
  /// One fused projection, or query, key and value.
  std::vector<LinearSpec> qkv;
  LinearSpec output;
  std::int64_t heads = 0, key_heads = 0, head_size = 0;
  double scale = 1;
  bool causal = false;
  /// The sliding window of causal attention; 0 sees the whole sequence.
  std::int64_t window = 0;
  /// Which of the architecture's RoPE tables applies, if any.
  std::optional<std::size_t> rope_table;
  /// Applied to each head before RoPE.
  std::optional<QkNormSpec> qk_norm;
  /// On the attention weights, and on the output before the residual add.
  double dropout = 0, output_dropout = 0;
  /// Local attention that is not causal sees this far to each side; 0 sees the whole sequence.
  std::int64_t reach = 0;
  /// On the scores of causal attention, or 0.
  double soft_cap = 0;
  /// The fused projection gives q, k and v of one head, then of the next. It needs RoPE.
  bool interleaved_heads = false;
};

/// down(activation(up(x))), or with a gate, down(activation(gate(x)) * up(x)).
struct MlpSpec {
  LinearSpec up, down;
  std::optional<LinearSpec> gate;
  Activation activation = Activation::kGelu;
  double output_dropout = 0;
  /// `up` is twice as wide, and its first half is the gate.
  bool fused_gate = false;
  /// On the input of `down`.
  double activation_dropout = 0;

  [[nodiscard]] bool gated() const { return gate || fused_gate; }
  [[nodiscard]] std::int64_t intermediate() const { return down.in; }
};

/// All layers of a model have the same form.
enum class ResidualForm {
  /// x + f(norm(x)), for attention and then for the MLP.
  kPreNorm,
  /// norm(x + f(x)), for each.
  kPostNorm,
  /// x + attention(norm(x)) + mlp(norm(x))
  kParallel,
};

struct LayerSpec {
  ResidualForm residual = ResidualForm::kPreNorm;
  AttentionSpec attention;
  /// The first of pre-norm layers may do without; its name is then empty.
  NormSpec attention_norm;
  MlpSpec mlp;
  NormSpec mlp_norm;
  /// In a pre-norm layer: on the branches' outputs, before the residual add.
  std::optional<NormSpec> attention_output_norm, mlp_output_norm;

  [[nodiscard]] std::vector<LinearSpec> linear_layers() const;
};

// What an architecture's model-wide fields say. `prefix` is that of a layer's modules.
NormSpec default_norm_spec(const Architecture& model, const std::string& name, std::int64_t size);
AttentionSpec default_attention_spec(const Architecture& model, const std::string& prefix,
                                     std::int64_t layer);
MlpSpec default_mlp_spec(const Architecture& model, const std::string& prefix);
LayerSpec default_layer_spec(const Architecture& model, std::int64_t layer);
/// Those of all layers, for a family to adjust.
std::vector<LayerSpec> default_layer_specs(const Architecture& model);

}  // namespace lockstep

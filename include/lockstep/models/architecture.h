#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "lockstep/ops/activation.h"

namespace lockstep {

/// Hugging Face's module names. An empty one leaves that module out.
struct ModuleNames {
  /// Starts every name of the body; a checkpoint of the body alone lacks it.
  std::string prefix;
  std::string token_embedding, position_embedding, type_embedding;
  std::string embedding_norm, embedding_projection;
  /// Followed by the layer's index and one of the names up to `final_norm`.
  std::string layer;
  /// One fused projection, or query, key and value.
  std::vector<std::string> qkv;
  /// Normalize each head before it is turned.
  std::string query_norm, key_norm;
  std::string attention_output, attention_norm;
  /// With a gate, the activation applies to that, and multiplies `mlp_up`'s output.
  std::string mlp_gate, mlp_up, mlp_down, mlp_norm;
  std::string final_norm;
  /// These two are whole names, with no prefix added.
  std::string head_dense, head_output;
};

struct LayerAttention {
  double scale = 1;
  /// 0 sees the whole sequence.
  std::int64_t window = 0;
};

struct DropoutRates {
  double embedding = 0, attention = 0, attention_output = 0, mlp_output = 0;
  double head_input = 0, head_output = 0;
};

/// Low-rank adapters on a frozen model.
struct Lora {
  std::int64_t rank = 0;
  double alpha = 0, dropout = 0;
  /// Whole module names.
  std::set<std::string> targets;
  at::ScalarType frozen_dtype = at::kFloat;

  [[nodiscard]] double scale() const { return alpha / static_cast<double>(rank); }
};

/// All that tells one model from another. A family turns its config into this, and the shared
/// blocks do the rest.
struct Architecture {
  /// A decoder is causal, normalizes before each sublayer and predicts tokens. An encoder
  /// normalizes after, and classifies from its first token.
  bool decoder = false;
  std::int64_t vocabulary = 0, positions = 0, token_types = 0;
  std::int64_t embedding_size = 0, hidden = 0, heads = 0, intermediate = 0;
  /// Of keys and values; fewer than `heads` where they are grouped.
  std::int64_t key_heads = 0, head_size = 0;
  std::vector<LayerAttention> layers;
  /// Radians per position, one for each pair in a head. Empty for learned positions.
  std::vector<float> rotary_frequencies;
  Activation activation = Activation::kGelu;
  bool rms_norm = false;
  double norm_epsilon = 1e-5;
  DropoutRates dropout;

  bool qkv_bias = true, attention_output_bias = true, mlp_bias = true;
  /// GPT-2 stores its matrices [in, out].
  bool transposed_weights = false;
  bool tied_head = false;
  /// The token whose lookups do not train its embedding, or -1.
  std::int64_t padding_token = -1;
  /// RoBERTa numbers positions from padding_token + 1, passing over padding.
  bool positions_follow_padding = false;

  std::int64_t labels = 0;
  Activation head_activation = Activation::kTanh;

  double init_std = 0.02;
  /// For the projections that write to the residual stream.
  double residual_init_std = 0.02;

  ModuleNames names;
  std::optional<Lora> lora;

  [[nodiscard]] std::string layer_prefix(std::int64_t layer) const {
    return names.prefix + names.layer + std::to_string(layer) + ".";
  }
  [[nodiscard]] std::int64_t first_position() const {
    return positions_follow_padding ? padding_token + 1 : 0;
  }
  [[nodiscard]] std::int64_t max_length() const { return positions - first_position(); }
};

}  // namespace lockstep

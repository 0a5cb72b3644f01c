#pragma once

#include <cstdint>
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
  /// Followed by the layer's index and the next six.
  std::string layer;
  /// One fused projection, or query, key and value.
  std::vector<std::string> qkv;
  std::string attention_output, attention_norm, mlp_up, mlp_down, mlp_norm;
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

/// All that tells one model from another. A family turns its config into this, and the shared
/// blocks do the rest.
struct Architecture {
  /// A decoder is causal, normalizes before each sublayer and predicts tokens. An encoder
  /// normalizes after, and classifies from its first token.
  bool decoder = false;
  std::int64_t vocabulary = 0, positions = 0, token_types = 0;
  std::int64_t embedding_size = 0, hidden = 0, heads = 0, intermediate = 0;
  std::vector<LayerAttention> layers;
  Activation activation = Activation::kGelu;
  double norm_epsilon = 1e-5;
  DropoutRates dropout;

  bool qkv_bias = true;
  /// GPT-2 stores its matrices [in, out].
  bool transposed_weights = false;
  bool tied_head = false;
  /// The embedding row that is never trained, or -1.
  std::int64_t padding_token = -1;
  /// RoBERTa numbers positions from padding_token + 1, passing over padding.
  bool positions_follow_padding = false;

  std::int64_t labels = 0;
  Activation head_activation = Activation::kTanh;

  double init_std = 0.02;
  /// For the projections that write to the residual stream.
  double residual_init_std = 0.02;

  ModuleNames names;

  [[nodiscard]] std::int64_t head_size() const { return hidden / heads; }
  [[nodiscard]] std::int64_t first_position() const {
    return positions_follow_padding ? padding_token + 1 : 0;
  }
  [[nodiscard]] std::int64_t max_length() const { return positions - first_position(); }
};

}  // namespace lockstep

#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "lockstep/models/detail/layer_spec.h"
#include "lockstep/models/detail/rope_table.h"
#include "lockstep/ops/activation.h"

namespace lockstep {

/// Hugging Face's module names. An empty one leaves that module out.
struct ModuleNames {
  /// Starts every name of the body; a checkpoint of the body alone lacks it.
  std::string prefix;
  std::string token_embedding, position_embedding, type_embedding;
  std::string embedding_norm, embedding_projection;
  /// A layer's modules are named `layer` + its index + "." + one of the names from `qkv` to
  /// `mlp_norm`.
  std::string layer;
  /// One fused projection, or query, key and value.
  std::vector<std::string> qkv;
  /// QK-norm, applied to each head before RoPE.
  std::string query_norm, key_norm;
  std::string attention_output, attention_norm;
  /// In a gated MLP, activation(gate(x)) multiplies up(x).
  std::string mlp_gate, mlp_up, mlp_down, mlp_norm;
  std::string final_norm;
  /// These two are full names, with no prefix added.
  std::string head_dense, head_output;
  /// A full name too: the norm after the classifier's dense layer.
  std::string head_norm;
  /// Where a classifier replaces a tied token head: that head, which may hold the only copy.
  std::string replaced_tied_head;

  /// The classifier's modules, or the token head.
  [[nodiscard]] std::set<std::string> head_modules() const {
    std::set<std::string> modules = {head_dense, head_norm, head_output};
    modules.erase("");
    return modules;
  }
};

struct LayerAttention {
  double scale = 1;
  /// The sliding window; 0 sees the whole sequence.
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
  /// Full module names.
  std::set<std::string> targets;
  at::ScalarType frozen_dtype = at::kFloat;
  /// rsLoRA divides alpha by the square root of the rank.
  bool rank_stabilized = false;
  /// The tokens whose rows are trained in the embeddings, and in an untied head.
  std::vector<std::int64_t> embedding_tokens, head_tokens;
  /// Full names of the modules that are trained in full. Unset: a classifier's.
  std::optional<std::set<std::string>> trained_modules;
  /// The blocks' matrices are held in 4 bits, and dequantized to `frozen_dtype`.
  bool nf4 = false;

  [[nodiscard]] double scale() const {
    return alpha / (rank_stabilized ? std::sqrt(rank) : static_cast<double>(rank));
  }
};

/// The head on top of the body: logits over the vocabulary, or a score for each label.
enum class HeadKind { kToken, kClassifier };

/// Which of a sequence's rows the classifier reads.
enum class Pooling { kFirstToken, kMean, kLastToken };

/// A model's structure. A family reads it from a Hugging Face config, and shared code builds it.
struct Architecture {
  /// Sets the defaults. A decoder has causal attention, pre-norm layers and a token head. An
  /// encoder has bidirectional attention, post-norm layers and a classifier on its first token.
  bool decoder = false;
  std::int64_t vocabulary = 0, positions = 0, token_types = 0;
  std::int64_t embedding_size = 0, hidden = 0, heads = 0, intermediate = 0;
  /// `key_heads` is less than `heads` with grouped-query attention.
  std::int64_t key_heads = 0, head_size = 0;
  std::vector<LayerAttention> layers;
  /// RoPE's inverse frequencies, one for each pair of a head's channels. Empty for learned
  /// positions.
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
  /// RoBERTa numbers positions from padding_token + 1, skipping padding tokens.
  bool positions_follow_padding = false;

  std::int64_t labels = 0;
  Activation head_activation = Activation::kTanh;

  double init_std = 0.02;
  /// For the projections that write to the residual stream.
  double residual_init_std = 0.02;

  ModuleNames names;
  std::optional<Lora> lora;

  /// One for each of `layers`. Empty where `default_layer_spec` describes them all.
  std::vector<LayerSpec> layer_specs;
  /// RoPE tables 1 and up, for layers that do not use `rotary_frequencies`, which is table 0.
  std::vector<RopeTable> more_rope_tables;
  /// Of table 0.
  RopeScaling rope_scaling;
  /// The task's choice. Unset means `family_head`.
  std::optional<HeadKind> head;

  /// As in `NormSpec`.
  bool norm_bias = true, zero_centred_norms = false;
  /// As in `MlpSpec`.
  bool fused_gate = false;
  /// Multiplies the token embeddings.
  double embedding_scale = 1;
  /// The soft cap on the token head's logits, or 0.
  double logit_soft_cap = 0;
  Pooling pooling = Pooling::kFirstToken;
  /// kLastToken skips this token at the end of a sequence, as transformers does; -1 for none.
  std::int64_t skipped_by_pooling = -1;
  bool head_dense_bias = true, head_output_bias = true;
  /// Of the classifier's last layer, if it is not `init_std`.
  std::optional<double> head_init_std;

  void turn_off_dropout();
  /// Blocks are built from this alone.
  [[nodiscard]] LayerSpec layer_spec(std::int64_t layer) const;
  /// The head that a family's description names, and that its transformers class has.
  [[nodiscard]] HeadKind family_head() const {
    return decoder ? HeadKind::kToken : HeadKind::kClassifier;
  }
  [[nodiscard]] HeadKind head_kind() const { return head.value_or(family_head()); }
  /// Whether the layer is the last, and can skip the rows that do not reach the head.
  [[nodiscard]] bool computes_outputs_only(std::int64_t layer) const;

  [[nodiscard]] std::string layer_prefix(std::int64_t layer) const {
    return names.prefix + names.layer + std::to_string(layer) + ".";
  }
  [[nodiscard]] std::string token_table_module() const {
    return names.prefix + names.token_embedding;
  }
  [[nodiscard]] std::int64_t first_position() const {
    return positions_follow_padding ? padding_token + 1 : 0;
  }
  [[nodiscard]] std::int64_t max_length() const { return positions - first_position(); }
};

}  // namespace lockstep

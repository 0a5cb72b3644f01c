#pragma once

#include "lockstep/models/family.h"

// What the families share.

namespace lockstep::families {

/// RoPE's inverse frequencies, from `rope_parameters` or from `rope_theta` and `rope_scaling`. It
/// also writes the last two keys into the config, since transformers 4 reads only those.
std::vector<float> read_rotary_frequencies(ModelConfig& config, std::int64_t head_size);

/// Merges two JSON objects. The second one's keys win.
std::string extend_defaults(std::string_view shared, std::string_view own);

inline constexpr std::string_view kBertDefaults = R"({
  "vocab_size": 30522, "hidden_size": 768, "num_hidden_layers": 12, "num_attention_heads": 12,
  "intermediate_size": 3072, "hidden_act": "gelu", "max_position_embeddings": 512,
  "type_vocab_size": 2, "hidden_dropout_prob": 0.1, "attention_probs_dropout_prob": 0.1,
  "classifier_dropout": null, "initializer_range": 0.02, "layer_norm_eps": 1e-12, "pad_token_id": 0
})";

/// The body that BERT, RoBERTa and ELECTRA share, with its names under `prefix`.
Architecture describe_bert_body(const ModelConfig& config, const std::string& prefix);

/// The dropout keys of that body and its classifier.
std::vector<std::string> bert_dropout_keys();

/// Reads the hidden size and the head count, which must divide it.
void read_width(Architecture& model, const ModelConfig& config, const std::string& hidden_key,
                const std::string& heads_key);

}  // namespace lockstep::families

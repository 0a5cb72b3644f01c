#pragma once

#include "lockstep/models/family.h"

// What the families share.

namespace lockstep::families {

/// The config that Llama and its relatives share.
inline constexpr std::string_view kLlamaDefaults = R"({
  "hidden_size": 4096, "num_hidden_layers": 32, "num_attention_heads": 32,
  "initializer_range": 0.02, "rms_norm_eps": 1e-6, "rope_theta": 10000.0, "attention_dropout": 0.0,
  "tie_word_embeddings": false
})";

/// Llama's body, without its RoPE table and its activation.
Architecture describe_llama_body(const ModelConfig& config);

/// Which of the layers have a sliding window or local attention, if `layer_types` says so.
std::optional<std::vector<bool>> read_sliding_layers(const ModelConfig& config, std::size_t layers);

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

#include <cmath>

#include "families.h"
#include "rope_config.h"

// Gemma 2 and Gemma 3's text models: Llama's body, with a norm after each branch too.

namespace lockstep::families {
namespace {

constexpr std::string_view kGemmaDefaults = R"({
  "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26, "num_attention_heads": 8,
  "num_key_value_heads": 4, "head_dim": 256, "hidden_activation": "gelu_pytorch_tanh",
  "tie_word_embeddings": true, "attention_bias": false, "query_pre_attn_scalar": 256,
  "sliding_window": 4096, "pad_token_id": null
})";

double soft_cap(const ModelConfig& config, const std::string& key) {
  return config.has(key) ? config.number(key) : 0;
}

/// Without `layer_types`, the last of every `period` layers is global.
Architecture describe_gemma_body(const ModelConfig& config, std::int64_t period) {
  config.require("use_bidirectional_attention", false);
  Architecture model = describe_llama_body(config);
  model.activation = config.activation("hidden_activation");
  model.qkv_bias = model.attention_output_bias = config.flag("attention_bias");
  model.zero_centred_norms = true;
  model.embedding_scale = std::sqrt(model.hidden);
  model.logit_soft_cap = soft_cap(config, "final_logit_softcapping");
  model.names.mlp_norm = "pre_feedforward_layernorm";
  const auto listed = read_sliding_layers(config, model.layers.size());
  for (std::int64_t i = 0; i < std::ssize(model.layers); ++i) {
    const bool slides = listed ? (*listed)[i] : (i + 1) % period != 0;
    model.layers[i] = {1 / std::sqrt(config.integer("query_pre_attn_scalar")),
                       slides ? config.integer("sliding_window") : 0};
  }
  return model;
}

void add_output_norms(Architecture& model) {
  model.layer_specs = default_layer_specs(model);
  for (std::int64_t i = 0; i < std::ssize(model.layers); ++i) {
    const auto norm = [&](const char* name) {
      return default_norm_spec(model, model.layer_prefix(i) + name, model.hidden);
    };
    model.layer_specs[i].attention_output_norm = norm("post_attention_layernorm");
    model.layer_specs[i].mlp_output_norm = norm("post_feedforward_layernorm");
  }
}

Architecture describe_gemma2(ModelConfig& config) {
  Architecture model = describe_gemma_body(config, 2);
  read_rope(model, config);
  add_output_norms(model);
  for (LayerSpec& layer : model.layer_specs)
    layer.attention.soft_cap = soft_cap(config, "attn_logit_softcapping");
  return model;
}

// transformers ignores attn_logit_softcapping here.
Architecture describe_gemma3(ModelConfig& config) {
  Architecture model = describe_gemma_body(config, config.integer("sliding_window_pattern"));
  read_global_and_local_rope(model, config, "rope_theta", "rope_local_base_freq",
                             /*scales_both=*/false);
  model.names.query_norm = "self_attn.q_norm";
  model.names.key_norm = "self_attn.k_norm";
  add_output_norms(model);
  for (LayerSpec& layer : model.layer_specs)
    layer.attention.rope_table = layer.attention.window > 0 ? 1 : 0;
  return model;
}

std::string gemma_defaults(std::string_view own) {
  return extend_defaults(extend_defaults(kLlamaDefaults, kGemmaDefaults), own);
}

}  // namespace

Family gemma2() {
  return {"gemma2",
          "Gemma2ForCausalLM",
          gemma_defaults(R"({
    "vocab_size": 256000, "max_position_embeddings": 8192, "final_logit_softcapping": 30.0,
    "attn_logit_softcapping": 50.0})"),
          {"attention_dropout"},
          describe_gemma2};
}

Family gemma3_text() {
  return {"gemma3_text",
          "Gemma3ForCausalLM",
          gemma_defaults(R"({
    "vocab_size": 262208, "max_position_embeddings": 131072, "final_logit_softcapping": null,
    "sliding_window_pattern": 6, "rope_theta": 1000000.0, "rope_local_base_freq": 10000.0})"),
          {"attention_dropout"},
          describe_gemma3,
          "Gemma3TextForSequenceClassification",
          "<image_soft_token>"};
}

}  // namespace lockstep::families

#include <cmath>

#include "families.h"
#include "rope_config.h"

// Llama, and the families that differ from it only in biases, sliding windows and QK-norm.

namespace lockstep::families {
namespace {

void read_heads(Architecture& model, const ModelConfig& config) {
  constexpr std::int64_t kLargestHead = 4096;
  model.heads = config.integer("num_attention_heads");
  model.key_heads =
      config.has("num_key_value_heads") ? config.integer("num_key_value_heads") : model.heads;
  if (model.heads % model.key_heads != 0)
    config.refuse("num_key_value_heads", "a divisor of num_attention_heads");
  model.head_size =
      config.has("head_dim") ? config.integer("head_dim") : model.hidden / model.heads;
  if (model.head_size == 0 || model.head_size % 2 != 0 || model.head_size > kLargestHead) {
    config.refuse(config.has("head_dim") ? "head_dim" : "num_attention_heads",
                  "one that gives an even head size up to 4096");
  }
}

}  // namespace

Architecture describe_llama_body(const ModelConfig& config) {
  Architecture model{.decoder = true};
  model.vocabulary = config.integer("vocab_size");
  model.positions = config.integer("max_position_embeddings");
  model.hidden = model.embedding_size = config.integer("hidden_size");
  model.intermediate = config.integer("intermediate_size");
  read_heads(model, config);
  model.layers.assign(config.layer_count("num_hidden_layers"), {1 / std::sqrt(model.head_size)});
  model.rms_norm = true;
  model.norm_epsilon = config.number("rms_norm_eps");
  model.dropout.attention = config.dropout_rate("attention_dropout");
  model.qkv_bias = model.attention_output_bias = model.mlp_bias = false;
  model.tied_head = config.flag("tie_word_embeddings");
  if (config.has("pad_token_id")) model.padding_token = config.integer("pad_token_id", -1);
  model.init_std = model.residual_init_std = config.number("initializer_range");
  model.names = {.prefix = "model.",
                 .token_embedding = "embed_tokens",
                 .layer = "layers.",
                 .qkv = {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"},
                 .attention_output = "self_attn.o_proj",
                 .attention_norm = "input_layernorm",
                 .mlp_gate = "mlp.gate_proj",
                 .mlp_up = "mlp.up_proj",
                 .mlp_down = "mlp.down_proj",
                 .mlp_norm = "post_attention_layernorm",
                 .final_norm = "norm",
                 .head_output = "lm_head"};
  return model;
}

namespace {

Architecture describe_body(ModelConfig& config) {
  Architecture model = describe_llama_body(config);
  read_rope(model, config);
  model.activation = config.activation("hidden_act");
  return model;
}

/// `layer_types` says which layers have a sliding window; without it, those from
/// `max_window_layers` on do.
void read_qwen_windows(Architecture& model, const ModelConfig& config) {
  if (!config.flag("use_sliding_window") || !config.has("sliding_window")) return;
  const auto listed = read_sliding_layers(config, model.layers.size());
  for (std::int64_t i = 0; i < std::ssize(model.layers); ++i) {
    if (listed ? (*listed)[i] : i >= config.integer("max_window_layers", 0))
      model.layers[i].window = config.integer("sliding_window");
  }
}

Architecture describe_llama(ModelConfig& config) {
  Architecture model = describe_body(config);
  model.qkv_bias = model.attention_output_bias = config.flag("attention_bias");
  model.mlp_bias = config.flag("mlp_bias");
  return model;
}

Architecture describe_mistral(ModelConfig& config) {
  config.require("layer_types", nullptr);
  Architecture model = describe_body(config);
  if (!config.has("sliding_window")) return model;
  for (LayerAttention& layer : model.layers) layer.window = config.integer("sliding_window");
  return model;
}

Architecture describe_qwen2(ModelConfig& config) {
  Architecture model = describe_body(config);
  read_qwen_windows(model, config);
  model.qkv_bias = true;
  return model;
}

Architecture describe_qwen3(ModelConfig& config) {
  Architecture model = describe_body(config);
  read_qwen_windows(model, config);
  model.qkv_bias = model.attention_output_bias = config.flag("attention_bias");
  model.names.query_norm = "self_attn.q_norm";
  model.names.key_norm = "self_attn.k_norm";
  return model;
}

Family family(std::string_view model_type, std::string_view class_name,
              std::string_view own_defaults, Architecture (*describe)(ModelConfig&)) {
  return {
      model_type,
      class_name,
      extend_defaults(extend_defaults(kLlamaDefaults, R"({"hidden_act": "silu"})"), own_defaults),
      {"attention_dropout"},
      describe};
}

}  // namespace

Family llama() {
  return family("llama", "LlamaForCausalLM", R"({
    "vocab_size": 32000, "intermediate_size": 11008, "num_key_value_heads": null, "head_dim": null,
    "max_position_embeddings": 2048, "attention_bias": false, "mlp_bias": false})",
                describe_llama);
}

Family mistral() {
  return family("mistral", "MistralForCausalLM", R"({
    "vocab_size": 32000, "intermediate_size": 14336, "num_key_value_heads": 8, "head_dim": null,
    "max_position_embeddings": 131072, "sliding_window": 4096})",
                describe_mistral);
}

Family qwen2() {
  return family("qwen2", "Qwen2ForCausalLM", R"({
    "vocab_size": 151936, "intermediate_size": 22016, "num_key_value_heads": 32,
    "max_position_embeddings": 32768, "use_sliding_window": false, "sliding_window": 4096,
    "max_window_layers": 28})",
                describe_qwen2);
}

Family qwen3() {
  return family("qwen3", "Qwen3ForCausalLM", R"({
    "vocab_size": 151936, "intermediate_size": 22016, "num_key_value_heads": 32, "head_dim": 128,
    "max_position_embeddings": 32768, "use_sliding_window": false, "sliding_window": 4096,
    "max_window_layers": 28, "attention_bias": false})",
                describe_qwen3);
}

}  // namespace lockstep::families

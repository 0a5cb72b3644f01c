#include <cmath>

#include "families.h"
#include "rope_config.h"

namespace lockstep::families {
namespace {

constexpr std::string_view kGptNeoxDefaults = R"({
  "vocab_size": 50432, "hidden_size": 6144, "num_hidden_layers": 44, "num_attention_heads": 64,
  "intermediate_size": 24576, "hidden_act": "gelu", "attention_dropout": 0.0, "hidden_dropout": 0.0,
  "max_position_embeddings": 2048, "initializer_range": 0.02, "layer_norm_eps": 1e-5,
  "tie_word_embeddings": false, "use_parallel_residual": true, "attention_bias": true,
  "rotary_pct": 0.25, "rotary_emb_base": 10000.0
})";

Architecture describe_gpt_neox(ModelConfig& config) {
  Architecture model{.decoder = true};
  read_width(model, config, "hidden_size", "num_attention_heads");
  model.vocabulary = config.integer("vocab_size");
  model.positions = config.integer("max_position_embeddings");
  model.intermediate = config.integer("intermediate_size");
  model.layers.assign(config.layer_count("num_hidden_layers"), {1 / std::sqrt(model.head_size)});
  read_rope(model, config, {"rotary_emb_base", "rotary_pct"});
  model.activation = config.activation("hidden_act");
  model.norm_epsilon = config.number("layer_norm_eps");
  const double hidden = config.dropout_rate("hidden_dropout");
  model.dropout = {hidden, config.dropout_rate("attention_dropout"), hidden, hidden};
  model.qkv_bias = model.attention_output_bias = config.flag("attention_bias");
  model.tied_head = config.flag("tie_word_embeddings");
  model.init_std = model.residual_init_std = config.number("initializer_range");
  model.names = {.prefix = "gpt_neox.",
                 .token_embedding = "embed_in",
                 .layer = "layers.",
                 .qkv = {"attention.query_key_value"},
                 .attention_output = "attention.dense",
                 .attention_norm = "input_layernorm",
                 .mlp_up = "mlp.dense_h_to_4h",
                 .mlp_down = "mlp.dense_4h_to_h",
                 .mlp_norm = "post_attention_layernorm",
                 .final_norm = "final_layer_norm",
                 .head_output = "embed_out"};
  model.layer_specs = default_layer_specs(model);
  for (LayerSpec& layer : model.layer_specs) {
    layer.attention.interleaved_heads = true;
    if (config.flag("use_parallel_residual")) layer.residual = ResidualForm::kParallel;
  }
  return model;
}

}  // namespace

Family gpt_neox() {
  return {"gpt_neox",
          "GPTNeoXForCausalLM",
          std::string(kGptNeoxDefaults),
          {"attention_dropout", "hidden_dropout"},
          describe_gpt_neox};
}

}  // namespace lockstep::families

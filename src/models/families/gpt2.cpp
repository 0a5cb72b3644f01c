#include <cmath>

#include "families.h"

namespace lockstep::families {
namespace {

constexpr std::string_view kGpt2Defaults = R"({
  "vocab_size": 50257, "n_positions": 1024, "n_embd": 768, "n_layer": 12, "n_head": 12,
  "n_inner": null, "activation_function": "gelu_new", "layer_norm_epsilon": 1e-5,
  "resid_pdrop": 0.1, "embd_pdrop": 0.1, "attn_pdrop": 0.1, "initializer_range": 0.02,
  "scale_attn_weights": true, "scale_attn_by_inverse_layer_idx": false, "tie_word_embeddings": true
})";

Architecture describe_gpt2(ModelConfig& config) {
  config.require("add_cross_attention", false);
  Architecture model{.decoder = true};
  read_width(model, config, "n_embd", "n_head");
  model.vocabulary = config.integer("vocab_size");
  model.positions = config.integer("n_positions");
  model.intermediate = config.has("n_inner") ? config.integer("n_inner") : 4 * model.hidden;
  const std::int64_t layers = config.layer_count("n_layer");
  for (std::int64_t depth = 1; depth <= layers; ++depth) {
    double scale = config.flag("scale_attn_weights") ? 1 / std::sqrt(model.head_size) : 1;
    if (config.flag("scale_attn_by_inverse_layer_idx")) scale /= static_cast<double>(depth);
    model.layers.push_back({scale});
  }
  model.activation = config.activation("activation_function");
  model.norm_epsilon = config.number("layer_norm_epsilon");
  model.dropout = {.embedding = config.dropout_rate("embd_pdrop"),
                   .attention = config.dropout_rate("attn_pdrop"),
                   .attention_output = config.dropout_rate("resid_pdrop"),
                   .mlp_output = config.dropout_rate("resid_pdrop")};
  model.transposed_weights = true;
  model.tied_head = config.flag("tie_word_embeddings");
  model.init_std = config.number("initializer_range");
  model.residual_init_std = model.init_std / std::sqrt(2 * layers);
  model.names = {.prefix = "transformer.",
                 .token_embedding = "wte",
                 .position_embedding = "wpe",
                 .layer = "h.",
                 .qkv = {"attn.c_attn"},
                 .attention_output = "attn.c_proj",
                 .attention_norm = "ln_1",
                 .mlp_up = "mlp.c_fc",
                 .mlp_down = "mlp.c_proj",
                 .mlp_norm = "ln_2",
                 .final_norm = "ln_f",
                 .head_output = "lm_head"};
  return model;
}

}  // namespace

Family gpt2() {
  return {"gpt2",
          "GPT2LMHeadModel",
          std::string(kGpt2Defaults),
          {"embd_pdrop", "attn_pdrop", "resid_pdrop"},
          describe_gpt2};
}

}  // namespace lockstep::families

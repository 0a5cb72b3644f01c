#include "families.h"

namespace lockstep::families {
namespace {

using nlohmann::json;

constexpr std::string_view kGptNeoDefaults = R"({
  "vocab_size": 50257, "max_position_embeddings": 2048, "hidden_size": 2048, "num_layers": 24,
  "num_heads": 16, "intermediate_size": null, "attention_types": null, "window_size": 256,
  "activation_function": "gelu_new", "layer_norm_epsilon": 1e-5, "resid_dropout": 0.0,
  "embed_dropout": 0.0, "attention_dropout": 0.0, "initializer_range": 0.02,
  "tie_word_embeddings": true
})";

/// Expands `attention_types`, a list of [kinds, repeats]. Without it, layers alternate.
std::vector<LayerAttention> read_layers(ModelConfig& config) {
  const std::int64_t count = config.layer_count("num_layers");
  json& groups = config.values()["attention_types"];
  if (groups.is_null()) {
    json kinds;
    for (std::int64_t i = 0; i < count; ++i) kinds.push_back(i % 2 == 0 ? "global" : "local");
    groups = json::array({json::array({kinds, 1})});
  }
  const auto expect = [&](bool holds) {
    if (!holds) config.refuse("attention_types", "global or local for each of num_layers layers");
  };
  std::vector<LayerAttention> layers;
  for (const json& group : groups) {
    expect(group.is_array() && group.size() == 2 && group[1].is_number_integer() &&
           group[1] <= count);
    for (int repeat = 0; repeat < group[1]; ++repeat) {
      for (const json& kind : group[0]) {
        expect(kind == "global" || kind == "local");
        // GPT-Neo does not scale its scores.
        layers.push_back({1, kind == "local" ? config.integer("window_size") : 0});
      }
    }
  }
  expect(std::ssize(layers) == count);
  return layers;
}

Architecture describe_gpt_neo(ModelConfig& config) {
  Architecture model{.decoder = true};
  read_width(model, config, "hidden_size", "num_heads");
  model.vocabulary = config.integer("vocab_size");
  model.positions = config.integer("max_position_embeddings");
  model.intermediate =
      config.has("intermediate_size") ? config.integer("intermediate_size") : 4 * model.hidden;
  model.layers = read_layers(config);
  model.activation = config.activation("activation_function");
  model.norm_epsilon = config.number("layer_norm_epsilon");
  model.dropout = {.embedding = config.dropout_rate("embed_dropout"),
                   .attention = config.dropout_rate("attention_dropout"),
                   .attention_output = config.dropout_rate("resid_dropout"),
                   .mlp_output = config.dropout_rate("resid_dropout")};
  model.qkv_bias = false;
  model.tied_head = config.flag("tie_word_embeddings");
  model.init_std = model.residual_init_std = config.number("initializer_range");
  model.names = {.prefix = "transformer.",
                 .token_embedding = "wte",
                 .position_embedding = "wpe",
                 .layer = "h.",
                 .qkv = {"attn.attention.q_proj", "attn.attention.k_proj", "attn.attention.v_proj"},
                 .attention_output = "attn.attention.out_proj",
                 .attention_norm = "ln_1",
                 .mlp_up = "mlp.c_fc",
                 .mlp_down = "mlp.c_proj",
                 .mlp_norm = "ln_2",
                 .final_norm = "ln_f",
                 .head_output = "lm_head"};
  return model;
}

}  // namespace

Family gpt_neo() {
  return {"gpt_neo",
          "GPTNeoForCausalLM",
          std::string(kGptNeoDefaults),
          {"embed_dropout", "attention_dropout", "resid_dropout"},
          describe_gpt_neo};
}

}  // namespace lockstep::families

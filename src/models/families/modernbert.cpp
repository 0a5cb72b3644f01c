#include <cmath>

#include "families.h"
#include "rope_config.h"

namespace lockstep::families {
namespace {

constexpr std::string_view kModernBertDefaults = R"({
  "vocab_size": 50368, "hidden_size": 768, "intermediate_size": 1152, "num_hidden_layers": 22,
  "num_attention_heads": 12, "hidden_activation": "gelu", "max_position_embeddings": 8192,
  "initializer_range": 0.02, "norm_eps": 1e-5, "norm_bias": false, "pad_token_id": null,
  "attention_bias": false, "attention_dropout": 0.0, "global_attn_every_n_layers": 3,
  "local_attention": 128, "global_rope_theta": 160000.0, "local_rope_theta": 10000.0,
  "embedding_dropout": 0.0, "mlp_bias": false, "mlp_dropout": 0.0, "classifier_pooling": "cls",
  "classifier_dropout": 0.0, "classifier_bias": false, "classifier_activation": "gelu"
})";

/// transformers cuts its normal draws off at two standard deviations, which leaves this much.
constexpr double kTruncatedSpread = 0.88;

void read_modernbert_head(Architecture& model, const ModelConfig& config) {
  const std::string pooling = config.text("classifier_pooling");
  if (pooling != "cls" && pooling != "mean") config.refuse("classifier_pooling", "cls or mean");
  model.pooling = pooling == "mean" ? Pooling::kMean : Pooling::kFirstToken;
  model.head_activation = config.activation("classifier_activation");
  model.head_dense_bias = config.flag("classifier_bias");
  model.head_init_std = kTruncatedSpread / std::sqrt(model.hidden);
  model.dropout.head_output = config.dropout_rate("classifier_dropout");
}

void describe_modernbert_layers(Architecture& model, const ModelConfig& config) {
  const auto listed = read_sliding_layers(config, model.layers.size());
  model.layer_specs = default_layer_specs(model);
  for (std::int64_t i = 0; i < std::ssize(model.layers); ++i) {
    LayerSpec& layer = model.layer_specs[i];
    layer.residual = ResidualForm::kPreNorm;
    layer.mlp.activation_dropout = config.dropout_rate("mlp_dropout");
    if (listed ? (*listed)[i] : i % config.integer("global_attn_every_n_layers") != 0) {
      layer.attention.reach = config.integer("local_attention", 2) / 2;
      layer.attention.rope_table = 1;
    }
  }
  model.layer_specs[0].attention_norm.name.clear();  // The embeddings' norm serves.
}

Architecture describe_modernbert(ModelConfig& config) {
  Architecture model;
  read_width(model, config, "hidden_size", "num_attention_heads");
  model.vocabulary = config.integer("vocab_size");
  model.positions = config.integer("max_position_embeddings");
  model.intermediate = config.integer("intermediate_size");
  const std::int64_t layers = config.layer_count("num_hidden_layers");
  model.layers.assign(layers, {1 / std::sqrt(model.head_size)});
  // In transformers 4, null means the global base.
  if (!config.has("local_rope_theta"))
    config.values()["local_rope_theta"] = config.values()["global_rope_theta"];
  read_global_and_local_rope(model, config, "global_rope_theta", "local_rope_theta",
                             /*scales_both=*/true);
  model.activation = config.activation("hidden_activation");
  model.fused_gate = true;
  model.norm_epsilon = config.number("norm_eps");
  model.norm_bias = config.flag("norm_bias");
  const double attention = config.dropout_rate("attention_dropout");
  model.dropout = {config.dropout_rate("embedding_dropout"), attention, attention};
  model.qkv_bias = model.attention_output_bias = config.flag("attention_bias");
  model.mlp_bias = config.flag("mlp_bias");
  if (config.has("pad_token_id")) model.padding_token = config.integer("pad_token_id", 0);
  model.init_std = kTruncatedSpread * config.number("initializer_range");
  model.residual_init_std = model.init_std / std::sqrt(2 * layers);
  model.names = {.prefix = "model.",
                 .token_embedding = "embeddings.tok_embeddings",
                 .embedding_norm = "embeddings.norm",
                 .layer = "layers.",
                 .qkv = {"attn.Wqkv"},
                 .attention_output = "attn.Wo",
                 .attention_norm = "attn_norm",
                 .mlp_up = "mlp.Wi",
                 .mlp_down = "mlp.Wo",
                 .mlp_norm = "mlp_norm",
                 .final_norm = "final_norm",
                 .head_dense = "head.dense",
                 .head_output = "classifier",
                 .head_norm = "head.norm"};
  read_modernbert_head(model, config);
  describe_modernbert_layers(model, config);
  return model;
}

}  // namespace

Family modernbert() {
  return {"modernbert",
          "ModernBertForSequenceClassification",
          std::string(kModernBertDefaults),
          {"embedding_dropout", "attention_dropout", "mlp_dropout", "classifier_dropout"},
          describe_modernbert};
}

}  // namespace lockstep::families

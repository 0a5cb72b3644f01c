#include <cmath>

#include "families.h"

namespace lockstep::families {
namespace {

constexpr std::string_view kDistilBertDefaults = R"({
  "vocab_size": 30522, "max_position_embeddings": 512, "n_layers": 6, "n_heads": 12, "dim": 768,
  "hidden_dim": 3072, "dropout": 0.1, "attention_dropout": 0.1, "seq_classif_dropout": 0.2,
  "activation": "gelu", "initializer_range": 0.02, "pad_token_id": 0
})";

Architecture describe_distilbert(ModelConfig& config) {
  Architecture model;
  read_width(model, config, "dim", "n_heads");
  model.vocabulary = config.integer("vocab_size");
  model.positions = config.integer("max_position_embeddings");
  model.intermediate = config.integer("hidden_dim");
  model.layers.assign(config.layer_count("n_layers"), {1 / std::sqrt(model.head_size)});
  model.activation = config.activation("activation");
  model.norm_epsilon = 1e-12;
  model.dropout = {.embedding = config.dropout_rate("dropout"),
                   .attention = config.dropout_rate("attention_dropout"),
                   .mlp_output = config.dropout_rate("dropout"),
                   .head_output = config.dropout_rate("seq_classif_dropout")};
  if (config.has("pad_token_id")) model.padding_token = config.integer("pad_token_id", 0);
  model.head_activation = Activation::kRelu;
  model.init_std = model.residual_init_std = config.number("initializer_range");
  model.names = {.prefix = "distilbert.",
                 .token_embedding = "embeddings.word_embeddings",
                 .position_embedding = "embeddings.position_embeddings",
                 .embedding_norm = "embeddings.LayerNorm",
                 .layer = "transformer.layer.",
                 .qkv = {"attention.q_lin", "attention.k_lin", "attention.v_lin"},
                 .attention_output = "attention.out_lin",
                 .attention_norm = "sa_layer_norm",
                 .mlp_up = "ffn.lin1",
                 .mlp_down = "ffn.lin2",
                 .mlp_norm = "output_layer_norm",
                 .head_dense = "pre_classifier",
                 .head_output = "classifier"};
  return model;
}

}  // namespace

Family distilbert() {
  return {"distilbert",
          "DistilBertForSequenceClassification",
          std::string(kDistilBertDefaults),
          {"dropout", "attention_dropout", "seq_classif_dropout"},
          describe_distilbert};
}

}  // namespace lockstep::families

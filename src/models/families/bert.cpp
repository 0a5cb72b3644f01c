#include <cmath>

#include "families.h"

namespace lockstep::families {
namespace {

Architecture describe_bert(ModelConfig& config) {
  Architecture model = describe_bert_body(config, "bert.");
  model.names.head_dense = "bert.pooler.dense";
  model.names.head_output = "classifier";
  model.dropout.head_input = 0;
  return model;
}

}  // namespace

Architecture describe_bert_body(const ModelConfig& config, const std::string& prefix) {
  config.require("is_decoder", false);
  config.require("add_cross_attention", false);
  config.require("position_embedding_type", "absolute");
  Architecture model;
  read_width(model, config, "hidden_size", "num_attention_heads");
  model.vocabulary = config.integer("vocab_size");
  model.positions = config.integer("max_position_embeddings");
  model.token_types = config.integer("type_vocab_size");
  model.intermediate = config.integer("intermediate_size");
  model.layers.assign(config.layer_count("num_hidden_layers"), {1 / std::sqrt(model.head_size)});
  model.activation = config.activation("hidden_act");
  model.norm_epsilon = config.number("layer_norm_eps");
  const double hidden = config.dropout_rate("hidden_dropout_prob");
  const double head =
      config.has("classifier_dropout") ? config.dropout_rate("classifier_dropout") : hidden;
  model.dropout = {
      hidden, config.dropout_rate("attention_probs_dropout_prob"), hidden, hidden, head, head};
  if (config.has("pad_token_id")) model.padding_token = config.integer("pad_token_id", 0);
  model.init_std = model.residual_init_std = config.number("initializer_range");
  model.names = {.prefix = prefix,
                 .token_embedding = "embeddings.word_embeddings",
                 .position_embedding = "embeddings.position_embeddings",
                 .type_embedding = "embeddings.token_type_embeddings",
                 .embedding_norm = "embeddings.LayerNorm",
                 .layer = "encoder.layer.",
                 .qkv = {"attention.self.query", "attention.self.key", "attention.self.value"},
                 .attention_output = "attention.output.dense",
                 .attention_norm = "attention.output.LayerNorm",
                 .mlp_up = "intermediate.dense",
                 .mlp_down = "output.dense",
                 .mlp_norm = "output.LayerNorm",
                 .head_dense = "classifier.dense",
                 .head_output = "classifier.out_proj"};
  return model;
}

std::vector<std::string> bert_dropout_keys() {
  return {"hidden_dropout_prob", "attention_probs_dropout_prob", "classifier_dropout"};
}

Family bert() {
  return {"bert", "BertForSequenceClassification", std::string(kBertDefaults), bert_dropout_keys(),
          describe_bert};
}

}  // namespace lockstep::families

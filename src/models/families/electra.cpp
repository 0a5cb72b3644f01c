#include "families.h"

namespace lockstep::families {
namespace {

constexpr std::string_view kDefaults = R"({
  "vocab_size": 30522, "embedding_size": 128, "hidden_size": 256, "num_hidden_layers": 12,
  "num_attention_heads": 4, "intermediate_size": 1024, "hidden_act": "gelu",
  "max_position_embeddings": 512, "type_vocab_size": 2, "hidden_dropout_prob": 0.1,
  "attention_probs_dropout_prob": 0.1, "classifier_dropout": null, "initializer_range": 0.02,
  "layer_norm_eps": 1e-12, "pad_token_id": 0
})";

Architecture describe(ModelConfig& config) {
  Architecture model = describe_bert_body(config, "electra.");
  model.embedding_size = config.integer("embedding_size");
  if (model.embedding_size != model.hidden) model.names.embedding_projection = "embeddings_project";
  model.head_activation = Activation::kGelu;
  return model;
}

}  // namespace

Family electra() {
  return {"electra", "ElectraForSequenceClassification", kDefaults, bert_dropout_keys(), describe};
}

}  // namespace lockstep::families

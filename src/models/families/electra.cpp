#include "families.h"

namespace lockstep::families {
namespace {

constexpr std::string_view kElectraDefaults = R"({
  "embedding_size": 128, "hidden_size": 256, "num_attention_heads": 4, "intermediate_size": 1024
})";

Architecture describe_electra(ModelConfig& config) {
  Architecture model = describe_bert_body(config, "electra.");
  model.embedding_size = config.integer("embedding_size");
  if (model.embedding_size != model.hidden) model.names.embedding_projection = "embeddings_project";
  model.head_activation = Activation::kGelu;
  return model;
}

}  // namespace

Family electra() {
  return {"electra", "ElectraForSequenceClassification",
          extend_defaults(kBertDefaults, kElectraDefaults), bert_dropout_keys(), describe_electra};
}

}  // namespace lockstep::families

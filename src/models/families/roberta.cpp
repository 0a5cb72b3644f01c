#include "families.h"

namespace lockstep::families {
namespace {

// The job's tokenizer decides vocab_size for a model from scratch, so one default serves both.
constexpr std::string_view kDefaults = R"({
  "vocab_size": 50265, "hidden_size": 768, "num_hidden_layers": 12, "num_attention_heads": 12,
  "intermediate_size": 3072, "hidden_act": "gelu", "max_position_embeddings": 512,
  "type_vocab_size": 2, "hidden_dropout_prob": 0.1, "attention_probs_dropout_prob": 0.1,
  "classifier_dropout": null, "initializer_range": 0.02, "layer_norm_eps": 1e-12, "pad_token_id": 1
})";

Architecture describe(ModelConfig& config) {
  Architecture model = describe_bert_body(config, "roberta.");
  model.padding_token = config.integer("pad_token_id", 0);
  model.positions_follow_padding = true;
  return model;
}

}  // namespace

Family roberta() {
  return {"roberta", "RobertaForSequenceClassification", kDefaults, bert_dropout_keys(), describe};
}

Family xlm_roberta() {
  return {"xlm-roberta", "XLMRobertaForSequenceClassification", kDefaults, bert_dropout_keys(),
          describe};
}

}  // namespace lockstep::families

#include "families.h"

namespace lockstep::families {
namespace {

// The job's tokenizer decides vocab_size for a model from scratch, so one default serves all.
constexpr std::string_view kRobertaDefaults = R"({"vocab_size": 50265, "pad_token_id": 1})";

Architecture describe_roberta(ModelConfig& config) {
  Architecture model = describe_bert_body(config, "roberta.");
  model.padding_token = config.integer("pad_token_id", 0);
  model.positions_follow_padding = true;
  return model;
}

}  // namespace

Family roberta() {
  return {"roberta", "RobertaForSequenceClassification",
          extend_defaults(kBertDefaults, kRobertaDefaults), bert_dropout_keys(), describe_roberta};
}

Family xlm_roberta() {
  return {"xlm-roberta", "XLMRobertaForSequenceClassification",
          extend_defaults(kBertDefaults, kRobertaDefaults), bert_dropout_keys(), describe_roberta};
}

Family camembert() {
  return {"camembert", "CamembertForSequenceClassification",
          extend_defaults(kBertDefaults, kRobertaDefaults), bert_dropout_keys(), describe_roberta};
}

}  // namespace lockstep::families

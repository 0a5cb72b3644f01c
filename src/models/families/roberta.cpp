#include "families.h"

namespace lockstep::families {
namespace {

// The job's tokenizer decides vocab_size for a model from scratch, so one default serves both.
constexpr std::string_view kDefaults = R"({"vocab_size": 50265, "pad_token_id": 1})";

Architecture describe(ModelConfig& config) {
  Architecture model = describe_bert_body(config, "roberta.");
  model.padding_token = config.integer("pad_token_id", 0);
  model.positions_follow_padding = true;
  return model;
}

}  // namespace

Family roberta() {
  return {"roberta", "RobertaForSequenceClassification", extend_defaults(kBertDefaults, kDefaults),
          bert_dropout_keys(), describe};
}

Family xlm_roberta() {
  return {"xlm-roberta", "XLMRobertaForSequenceClassification",
          extend_defaults(kBertDefaults, kDefaults), bert_dropout_keys(), describe};
}

}  // namespace lockstep::families

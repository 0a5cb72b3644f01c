#include "lockstep/models/detail/head_choice.h"

#include <spdlog/spdlog.h>

#include <regex>

#include "lockstep/base/error.h"
#include "lockstep/models/detail/adapter.h"

namespace lockstep {
namespace {

std::string classifier_class(const Family& family) {
  if (!family.classifier_class.empty()) return std::string(family.classifier_class);
  return std::regex_replace(std::string(family.class_name), std::regex("ForCausalLM|LMHeadModel"),
                            "ForSequenceClassification");
}

/// The token that the config names, or else EOS.
void choose_padding(ModelSource& source) {
  Tokenizer& tokenizer = source.tokenizer;
  std::optional<AddedTokenInfo> token;
  if (source.config.has("pad_token_id"))
    token = tokenizer.added_token(static_cast<TokenId>(source.config.integer("pad_token_id", -1)));
  if (const auto eos = tokenizer.token(TokenRole::kEos); eos && !token)
    token = tokenizer.added_token(*eos);
  if (!token)
    throw InputError(
        "pad_token: a decoder needs one to be a classifier, and its tokenizer has none");
  const std::string content(token->content);
  spdlog::info("The tokenizer has no padding token, so the saved one pads with {}", content);
  source.config.values()["pad_token_id"] = tokenizer.set_token(TokenRole::kPad, content);
}

}  // namespace

HeadKind stored_head(const ModelSource& source) {
  const bool adapter_classifies = source.adapter && source.adapter->config.values().value(
                                                        "task_type", nlohmann::json()) == "SEQ_CLS";
  return source.was_classifier || adapter_classifies ? HeadKind::kClassifier
                                                     : source.architecture.family_head();
}

void give_decoder_a_classifier(ModelSource& source, bool trains) {
  Architecture& model = source.architecture;
  if (std::exchange(model.tied_head, false))
    model.names.replaced_tied_head = model.names.head_output;
  model.names.head_output = "score";
  model.head_output_bias = false;
  model.pooling = Pooling::kLastToken;
  if (trains && !source.tokenizer.token(TokenRole::kPad)) choose_padding(source);
  // A stored classifier is used as its own config says, and trained as it will be saved.
  if ((trains || !source.was_classifier) && source.config.has("pad_token_id"))
    model.skipped_by_pooling = source.config.integer("pad_token_id", -1);
  source.config.values()["architectures"] = {classifier_class(find_family(source.config))};
  source.generation_config = nullptr;
}

}  // namespace lockstep

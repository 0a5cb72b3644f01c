#include "lockstep/models/model.h"

#include "token_rows.h"

namespace lockstep {
namespace {

Parameters parameters_under(const std::optional<Lora>& lora) {
  if (!lora) return Parameters();
  return {lora->frozen_dtype, lora->trained_modules.value_or(std::set<std::string>())};
}

}  // namespace

Model::Model(Architecture described)
    : architecture(std::move(described)),
      parameters(parameters_under(architecture.lora)),
      body(parameters, architecture) {
  const std::optional<Lora>& lora = architecture.lora;
  if (architecture.head_kind() == HeadKind::kClassifier) {
    if (lora && !lora->trained_modules) parameters.stop_freezing();
    classifier.emplace(parameters, architecture);
  } else if (architecture.tied_head) {
    token_head.emplace(body.token_table(), architecture.logit_soft_cap);
  } else {
    parameters.begin_group();
    Parameter& head = parameters.add(architecture.names.head_output + ".weight",
                                     {architecture.vocabulary, architecture.hidden},
                                     ParameterRole::kVocabulary, architecture.init_std);
    if (lora) add_token_rows(parameters, head, lora->head_tokens);
    token_head.emplace(head, architecture.logit_soft_cap);
  }
}

}  // namespace lockstep

#include "lockstep/models/detail/weight_store.h"

#include "lockstep/models/parameters.h"
#include "lockstep/models/pass.h"

namespace lockstep {

at::Tensor ResidentWeights::value(const Parameter& parameter) const { return parameter.value; }

at::Tensor ResidentWeights::operand(const Parameter& parameter) const { return parameter.operand; }

GradientSlot ResidentWeights::claim_gradient(Parameter& parameter) {
  return {parameter.gradient, parameter.claim_gradient()};
}

void ResidentWeights::finish_gradients(const WeightGroup& group, const Pass& pass) {
  // The embeddings finish last, when nothing is left for their reduction to overlap.
  if (group.index > 0 && pass.gradients_final_from) pass.gradients_final_from(group.offset);
}

WeightStore& resident_weights() {
  static ResidentWeights store;
  return store;
}

at::Tensor value_of(const Parameter* parameter) {
  return parameter != nullptr ? parameter->group->store->value(*parameter) : at::Tensor();
}

at::Tensor operand_of(const Parameter* parameter) {
  return parameter != nullptr ? parameter->group->store->operand(*parameter) : at::Tensor();
}

GradientSlot claim_slot(Parameter* parameter) {
  if (parameter == nullptr || parameter->frozen) return {};
  return parameter->group->store->claim_gradient(*parameter);
}

}  // namespace lockstep

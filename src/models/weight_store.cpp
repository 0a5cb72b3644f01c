#include "lockstep/models/detail/weight_store.h"

#include "lockstep/models/parameters.h"
#include "lockstep/models/pass.h"

namespace lockstep {
namespace {

class ResidentWeights final : public WeightStore {
 public:
  void prefetch(const WeightGroup& /*group*/) override {}
  void acquire(const WeightGroup& /*group*/) override {}
  void release(const WeightGroup& /*group*/) noexcept override {}

  [[nodiscard]] at::Tensor value(const Parameter& parameter) const override {
    return parameter.value;
  }
  [[nodiscard]] at::Tensor operand(const Parameter& parameter) const override {
    return parameter.operand;
  }

  GradientSlot claim_gradient(Parameter& parameter) override {
    return {parameter.gradient, parameter.claim_gradient()};
  }
  void finish_gradients(const WeightGroup& group, const Pass& pass) override {
    // The embeddings finish last, when nothing is left for their reduction to overlap.
    if (group.index > 0 && pass.gradients_final_from) pass.gradients_final_from(group.offset);
  }
};

}  // namespace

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

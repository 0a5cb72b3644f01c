#include "lockstep/tasks/causal_lm.h"

#include <cmath>
#include <numeric>

#include "lockstep/tasks/detail/collate.h"
#include "lockstep/tasks/detail/registry.h"
#include "template_choice.h"

namespace lockstep {

TaskEntry causal_lm_task() {
  return {
      .rules = rules_of(TaskKind::kCausalLm),
      .head = HeadKind::kToken,
      .layout = [](const Job& job) { return data::find_language_layout(job).layout; },
      .make = [](const Job& job, ModelSource& source, Purpose purpose) -> std::unique_ptr<Task> {
        choose_template(data::find_language_layout, job, source, purpose);
        return std::make_unique<CausalLm>(source);
      }};
}

Batch CausalLm::collate(std::span<const KeyedExample> examples, const Model& model) const {
  return collate_next_tokens(examples, model);
}

at::Tensor CausalLm::train(const Model& model, Pass& pass, const at::Tensor& gradient_scale) const {
  const TokenHead::Loss loss =
      model.token_head->loss(model.body.forward_operand(pass), pass, gradient_scale);
  model.body.backward(loss.d_hidden, pass);
  return loss.sum;
}

at::Tensor CausalLm::predict(const Model& model, Pass& pass) const {
  return model.token_head->loss(model.body.forward_operand(pass), pass, {}).sum.view(1);
}

Metrics CausalLm::metrics(const Dataset& dataset, std::span<const float> predictions) const {
  double targets = 0;
  for (std::int64_t i = 0; i < dataset.size(); ++i) targets += dataset.at(i).targets;
  const double loss = std::accumulate(predictions.begin(), predictions.end(), 0.0) / targets;
  return {{"loss", loss}, {"perplexity", std::exp(loss)}};
}

}  // namespace lockstep

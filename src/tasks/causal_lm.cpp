#include "lockstep/tasks/causal_lm.h"

#include <cmath>
#include <numeric>

#include "lockstep/ops/transfer.h"

namespace lockstep {

Batch CausalLm::collate(std::span<const KeyedExample> examples, const Model& model) const {
  std::vector<SequenceInput> inputs;
  std::vector<std::int64_t> targets;
  for (const auto& [example, key] : examples) {
    // The last token predicts nothing, so it is a target only.
    inputs.push_back({.tokens = example.tokens.first(example.tokens.size() - 1),
                      .first_output = example.first_target - 1,
                      .outputs = example.targets,
                      .dropout_key = key});
    targets.insert(targets.end(), example.tokens.begin() + example.first_target,
                   example.tokens.end());
  }
  Batch batch = pack(inputs, model.architecture, model.device());
  batch.targets = upload(targets, model.device());
  return batch;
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

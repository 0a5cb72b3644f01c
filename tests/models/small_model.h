#pragma once

#include <ATen/CPUGeneratorImpl.h>

#include <algorithm>
#include <memory>

#include "lockstep/models/family.h"
#include "lockstep/models/model.h"

namespace lockstep::testing {

/// A family's architecture for 10 tokens and 2 labels. The config's key `adapt` lists LoRA targets.
inline Architecture describe_small(const char* json, double dropout) {
  ModelConfig config(nlohmann::json::parse(json), "the test");
  const Family family = find_family(config);
  config.fill_defaults(family.defaults);
  config.values()["vocab_size"] = 10;
  for (const std::string& key : family.dropout_keys) config.values()[key] = dropout;
  Architecture architecture = family.describe(config);
  architecture.labels = 2;
  if (config.has("adapt")) {
    architecture.lora = {
        .rank = 2, .alpha = 3, .dropout = dropout, .targets = config.values()["adapt"]};
  }
  return architecture;
}

/// In fp32 on the CPU, with its gradients allocated.
inline std::unique_ptr<Model> random_model(const Architecture& architecture,
                                           const at::Generator& generator) {
  auto model = std::make_unique<Model>(architecture);
  model->parameters.allocate(at::kCPU, at::kFloat, 1);
  model->parameters.allocate_gradients();
  const auto draw = [&](const Parameter& parameter) {
    parameter.value.normal_(parameter.role == ParameterRole::kNormScale ? 1 : 0, 0.3, generator);
  };
  std::ranges::for_each(model->parameters, draw);
  std::ranges::for_each(model->parameters.frozen(), draw);
  return model;
}

}  // namespace lockstep::testing

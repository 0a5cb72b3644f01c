#include "lockstep/training/model_tensors.h"

#include <fmt/format.h>

#include <algorithm>

#include "lockstep/models/detail/adapter.h"
#include "lockstep/training/checkpoint.h"

namespace lockstep {
namespace {

/// A tensor that is not held as it is saved gets computed a few rows at a time, as it is written.
StateTensor as_saved(const Parameter& parameter, const std::string& prefix) {
  if (!parameter.adaptation && !parameter.token_rows && parameter.value.scalar_type() == at::kFloat)
    return replicated(prefix + parameter.name, parameter.value);
  constexpr std::int64_t kPartElements = 1 << 19;
  const std::int64_t width = parameter.shape[1];
  const std::int64_t step = std::max<std::int64_t>(1, kPartElements / width);
  StateTensor tensor{{prefix + parameter.name, Dtype::kF32, parameter.shape}};
  for (std::int64_t first = 0; first < parameter.shape[0]; first += step) {
    const std::int64_t rows = std::min(step, parameter.shape[0] - first);
    tensor.parts.push_back({.elements = rows * width, .compute = [&parameter, first, rows] {
                              return parameter.merged_rows(first, rows).view(-1);
                            }});
  }
  return tensor;
}

/// PEFT wraps a matrix that has trained rows.
StateTensor as_base_layer(const Parameter& parameter) {
  StateTensor tensor = as_saved(parameter, kPeftPrefix);
  std::string& name = tensor.info.name;
  if (parameter.token_rows) name.insert(name.rfind('.'), ".token_adapter.base_layer");
  return tensor;
}

std::vector<StateTensor> trained_tensors(const Model& model) {
  std::vector<StateTensor> tensors;
  for (const Parameter& parameter : model.parameters)
    tensors.push_back(as_saved(parameter, model.architecture.lora ? kPeftPrefix : ""));
  return tensors;
}

}  // namespace

ModelTensors model_tensors(const Workload& workload) {
  const Model& model = *workload.model;
  ModelTensors tensors;
  for (const Parameter* weight : model.parameters.model_weights())
    tensors.merged.push_back(as_saved(*weight, ""));
  if (!model.architecture.lora) return tensors;
  tensors.adapter = trained_tensors(model);
  // As PEFT does, it includes the frozen weights that differ from the base model's.
  const ModelSource& source = workload.source;
  for (const Parameter& parameter : model.parameters.frozen()) {
    const bool resized = parameter.role == ParameterRole::kVocabulary && source.vocabulary_grew();
    if (resized || (source.adapter && source.adapter->find(parameter.name) != nullptr))
      tensors.adapter.push_back(as_base_layer(parameter));
  }
  // PEFT expects a trained copy of tied weights under both names.
  const std::string head = model.architecture.names.head_output + ".weight";
  if (const Parameter& table = model.body.token_table();
      model.architecture.tied_head && !table.frozen)
    tensors.adapter.push_back(replicated(kPeftPrefix + head, table.value));
  return tensors;
}

std::map<std::string, std::string> small_model_files(const Workload& workload, const Job& job) {
  std::map<std::string, std::string> files = workload.source.files();
  if (!workload.source.architecture.lora) return files;
  files[kAdapterConfigFile] = adapter_config(workload.source, job.model);
  // So that the adapter can be published on its own.
  for (auto& [name, content] : workload.source.tokenizer.files())
    files[fmt::format("{}/{}", kAdapterFolder, name)] = std::move(content);
  return files;
}

void restore_model(World& world, const Workload& workload, const std::filesystem::path& folder) {
  const Model& model = *workload.model;
  restore_tensors(world, trained_tensors(model),
                  folder / trained_file(model.architecture.lora.has_value()));
  model.parameters.refresh_operands();
}

}  // namespace lockstep

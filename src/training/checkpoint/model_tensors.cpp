#include "lockstep/training/model_tensors.h"

#include <fmt/format.h>

#include <algorithm>

#include "lockstep/models/detail/adapter.h"
#include "lockstep/training/checkpoint.h"

namespace lockstep {
namespace {

/// A tensor that is not held as it is saved gets computed a little at a time, as it is written.
StateTensor as_saved(const Parameter& parameter, const std::string& prefix) {
  constexpr std::int64_t kPartElements = 1 << 19;
  const bool computed = parameter.adaptation || (parameter.frozen && parameter.is_matrix());
  StateTensor tensor{{prefix + parameter.name, Dtype::kF32, parameter.shape}};
  for (const WeightShard& shard : parameter.parts()) {
    const bool held = shard.value.defined();
    if (!computed) {
      tensor.parts.push_back(
          {shard.rank, shard.count, held ? shard.value.narrow(0, 0, shard.count) : at::Tensor()});
      continue;
    }
    const std::int64_t end = shard.first + shard.count;
    for (std::int64_t first = shard.first; first < end; first += kPartElements) {
      const std::int64_t count = std::min(kPartElements, end - first);
      StateTensor::Part& part = tensor.parts.emplace_back(StateTensor::Part{shard.rank, count});
      if (held)
        part.compute = [&parameter, first, count] {
          return parameter.merged_elements(first, count);
        };
    }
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
    tensors.adapter.emplace_back(as_saved(table, "")).info.name = kPeftPrefix + head;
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
                  model.architecture.lora ? folder / kAdapterFile : folder);
  model.parameters.refresh_operands();
  workload.weights->refresh();
}

}  // namespace lockstep

#include "lockstep/training/model_tensors.h"

#include <algorithm>

#include "lockstep/models/lora.h"
#include "lockstep/training/checkpoint.h"

namespace lockstep {
namespace {

/// A tensor that is not held as it is saved gets computed a few rows at a time, as it is written.
StateTensor as_saved(const Parameter& parameter, const std::string& prefix) {
  if (!parameter.adaptation && parameter.value.scalar_type() == at::kFloat)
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

constexpr const char* kPeftPrefix = "base_model.model.";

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
  // As PEFT does: the base model lacks the new rows.
  for (const Parameter& parameter : model.parameters.frozen()) {
    if (parameter.role == ParameterRole::kVocabulary && workload.source.vocabulary_grew())
      tensors.adapter.push_back(as_saved(parameter, kPeftPrefix));
  }
  return tensors;
}

std::map<std::string, std::string> small_model_files(const Workload& workload, const Job& job) {
  std::map<std::string, std::string> files = workload.source.files();
  const Architecture& architecture = workload.source.architecture;
  if (architecture.lora) files[kAdapterConfigFile] = peft_config(architecture, job.model);
  return files;
}

void restore_model(World& world, const Workload& workload, const std::filesystem::path& folder) {
  const Model& model = *workload.model;
  restore_tensors(world, trained_tensors(model),
                  folder / trained_file(model.architecture.lora.has_value()));
  model.parameters.refresh_operands();
}

}  // namespace lockstep

#pragma once

#include "lockstep/training/tensor_stream.h"
#include "lockstep/training/workload.h"

namespace lockstep {

/// A model as its files hold it.
struct ModelTensors {
  /// For `model.safetensors`: fp32, with any adapters merged in.
  std::vector<StateTensor> merged;
  /// For PEFT's file; empty without LoRA.
  std::vector<StateTensor> adapter;

  /// Whichever of the two holds everything that training changes.
  [[nodiscard]] const std::vector<StateTensor>& trained() const {
    return adapter.empty() ? merged : adapter;
  }
};

ModelTensors model_tensors(const Workload& workload);

/// Name to content, for every file of a saved model but its tensors.
std::map<std::string, std::string> small_model_files(const Workload& workload, const Job& job);

/// Sets the trained parameters on all ranks from a saved model that rank 0 reads.
void restore_model(World& world, const Workload& workload, const std::filesystem::path& folder);

}  // namespace lockstep

#pragma once

#include <map>
#include <set>
#include <string>

#include "lockstep/models/source.h"

namespace lockstep {

/// Starts the name of every tensor in an adapter's file.
inline constexpr const char* kPeftPrefix = "base_model.model.";

/// PEFT's rule for a name in its config: it equals the module's last dot-separated components.
inline bool names_module(const std::string& name, const std::string& module) {
  return module == name || module.ends_with("." + name);
}

/// A PEFT folder with a LoRA adapter.
struct StoredAdapter {
  /// Empty for a folder without `adapter_config.json`.
  static std::optional<ModelConfig> read_config(const std::filesystem::path& folder);
  /// Throws InputError for a kind of adapter that is not supported.
  StoredAdapter(const std::filesystem::path& folder, ModelConfig adapter_config);

  /// By the name that the parameter has in the model. Null if the adapter lacks it.
  [[nodiscard]] const TensorInfo* find(const std::string& name) const;
  /// The model's modules that the adapter holds a trained copy of: its `modules_to_save`.
  [[nodiscard]] std::set<std::string> saved_modules() const;
  /// Whether it trained the embeddings or the head apart from each other.
  [[nodiscard]] bool unties(const Architecture& model) const;
  /// Its rank, targets and so on. Throws InputError if they do not fit the model.
  [[nodiscard]] Lora describe(const Architecture& model) const;

  ModelConfig config;
  Weights weights;
  /// From the name in the model to the name in `weights`.
  std::map<std::string, std::string> names;
};

/// Gives the job's LoRA keys the values of the adapter that it continues. Throws InputError for a
/// key that contradicts it.
void adopt_adapter_keys(const ModelSource& source, LoraSettings& settings);

/// `peft_config`, but a continued adapter keeps its own config, and so its base's name.
std::string adapter_config(const ModelSource& source, const ModelSettings& settings);

}  // namespace lockstep

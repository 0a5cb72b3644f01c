#include "lockstep/models/lora.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <algorithm>

#include "lockstep/base/error.h"

namespace lockstep {
namespace {

std::vector<std::string> linear_layers_of_a_block(const ModuleNames& names) {
  std::vector<std::string> layers = names.qkv;
  layers.insert(layers.end(),
                {names.attention_output, names.mlp_gate, names.mlp_up, names.mlp_down});
  std::erase(layers, "");
  return layers;
}

std::vector<std::string> adaptable_layers(const Architecture& model) {
  std::vector<std::string> layers;
  for (std::int64_t i = 0; i < std::ssize(model.layers); ++i) {
    for (const std::string& name : linear_layers_of_a_block(model.names))
      layers.push_back(model.layer_prefix(i) + name);
  }
  return layers;
}

/// PEFT's rule: whole components at the name's end.
bool matches(const std::string& module, const std::string& target) {
  return module == target || module.ends_with("." + target);
}

std::set<std::string> find_targets(const Architecture& model, std::vector<std::string> wanted) {
  // PEFT's default, where it has one: queries and values, or the projection that fuses them.
  if (wanted.empty()) wanted = {model.names.qkv.front(), model.names.qkv.back()};
  const std::vector<std::string> layers = adaptable_layers(model);
  std::set<std::string> targets;
  for (const std::string& target : wanted) {
    const auto is_meant = [&](const std::string& layer) {
      return target == "all-linear" || matches(layer, target);
    };
    if (std::ranges::none_of(layers, is_meant)) {
      throw InputError(
          "lora_target_modules: no layer's name ends in {}. A block has {}; "
          "all-linear takes them all",
          target, fmt::join(linear_layers_of_a_block(model.names), ", "));
    }
    std::ranges::copy_if(layers, std::inserter(targets, targets.end()), is_meant);
  }
  return targets;
}

/// The targets' last components, which is what most tools expect, unless those would match more.
std::set<std::string> spell_targets(const Architecture& model) {
  const std::set<std::string>& targets = model.lora->targets;
  std::set<std::string> endings;
  for (const std::string& target : targets) endings.insert(target.substr(target.rfind('.') + 1));
  std::vector<std::string> layers = adaptable_layers(model);
  layers.push_back(model.names.head_dense);
  const bool too_wide = std::ranges::any_of(layers, [&](const std::string& layer) {
    return !targets.contains(layer) && endings.contains(layer.substr(layer.rfind('.') + 1));
  });
  return too_wide ? targets : endings;
}

}  // namespace

at::ScalarType choose_frozen_dtype(const ModelSource& source, const Job& job) {
  if (const auto chosen = job.lora.frozen_dtype) {
    if (chosen == FrozenDtype::kFloat32) return at::kFloat;
    return chosen == FrozenDtype::kBfloat16 ? at::kBFloat16 : at::kHalf;
  }
  // Unasked, only where it loses nothing and the products want it anyway.
  const bool stored_so = std::ranges::all_of(source.weights->tensors(), [](const auto& entry) {
    return entry.second.shape.size() != 2 || entry.second.dtype == Dtype::kBF16;
  });
  return job.hardware.bf16 && stored_so ? at::kBFloat16 : at::kFloat;
}

void apply_lora(ModelSource& source, const Job& job) {
  const LoraSettings& settings = job.lora;
  if (settings.lora_rank == 0) return;
  Architecture& model = source.architecture;
  model.lora = {settings.lora_rank, settings.lora_alpha, settings.lora_dropout,
                find_targets(model, settings.lora_target_modules),
                choose_frozen_dtype(source, job)};
  if (source.vocabulary_grew()) {
    spdlog::warn("LoRA freezes the embeddings, so the new tokens keep their starting rows");
  }
}

std::string peft_config(const Architecture& model, const ModelSettings& settings) {
  const Lora& lora = *model.lora;
  nlohmann::json config = {{"peft_type", "LORA"},
                           {"task_type", model.decoder ? "CAUSAL_LM" : "SEQ_CLS"},
                           {"base_model_name_or_path", settings.model_name_or_path},
                           {"r", lora.rank},
                           {"lora_alpha", lora.alpha},
                           {"lora_dropout", lora.dropout},
                           {"target_modules", spell_targets(model)},
                           {"fan_in_fan_out", model.transposed_weights},
                           {"bias", "none"},
                           {"inference_mode", true}};
  // Some readers take only a whole number here.
  if (const auto whole = std::llround(lora.alpha); static_cast<double>(whole) == lora.alpha)
    config["lora_alpha"] = whole;
  if (settings.model_revision != "main") config["revision"] = settings.model_revision;
  if (!model.decoder) {
    config["modules_to_save"] = {"classifier"};
    if (!model.names.head_dense.starts_with("classifier."))
      config["modules_to_save"].push_back(model.names.head_dense);
  }
  return config.dump(2, ' ', /*ensure_ascii=*/false, nlohmann::json::error_handler_t::replace) +
         "\n";
}

}  // namespace lockstep

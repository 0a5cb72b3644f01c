#include "lockstep/models/detail/adapter.h"

#include <algorithm>
#include <regex>
#include <utility>

#include "lockstep/base/error.h"
#include "lockstep/base/files.h"
#include "module_name.h"

namespace lockstep {
namespace {

using nlohmann::json;

constexpr std::string_view kDownSuffix = ".lora_A.weight";

/// These options change what the tensors mean. An option that adds tensors, such as DoRA, would be
/// caught by those too.
void refuse_variants(const ModelConfig& config) {
  config.require("peft_type", "LORA");
  config.require("bias", "none");
  for (const char* key : {"use_dora", "use_qalora", "lora_bias"}) config.require(key, false);
  for (const char* key : {"rank_pattern", "alpha_pattern", "layer_replication", "target_parameters",
                          "alora_invocation_tokens", "arrow_config", "use_bdlora", "kasa_config",
                          "monteclora_config", "megatron_config"}) {
    if (!config.values().value(key, json()).empty())
      config.refuse(key, "it unset, as only plain LoRA is supported");
  }
  // PiSSA, LoftQ and others change the base model's weights as well.
  const json start = config.values().value("init_lora_weights", json());
  if (start.is_string() && start != "gaussian" && start != "eva" && start != "orthogonal")
    config.refuse("init_lora_weights", "an initialization that leaves the base model as it is");
}

Weights open_adapter_weights(const fs::path& folder) {
  const fs::path file = folder / "adapter_model.safetensors";
  const fs::path older = folder / "adapter_model.bin";
  return !fs::exists(file) && fs::exists(older) ? Weights::open_torch_file(older)
                                                : Weights::open_safetensors(file);
}

std::vector<std::int64_t> token_list(const ModelConfig& config, const json& list,
                                     const Architecture& model) {
  const auto is_token = [&](const json& id) {
    return id.is_number_unsigned() && id < model.vocabulary;
  };
  if (!list.is_array() || !std::all_of(list.begin(), list.end(), is_token))
    config.refuse("trainable_token_indices", fmt::format("token ids below {}", model.vocabulary));
  return list;
}

void read_trained_tokens(const ModelConfig& config, const Architecture& model, Lora& lora) {
  const std::string key = "trainable_token_indices";
  if (!config.has(key)) return;
  const json& given = config.values()[key];
  const json lists = given.is_object() ? given : json{{model.token_table_module(), given}};
  for (const auto& [name, list] : lists.items()) {
    const bool in_table = names_module(name, model.token_table_module());
    if (!in_table && !names_module(name, model.names.head_output))
      config.refuse(key, "rows of the embeddings or the head");
    (in_table ? lora.embedding_tokens : lora.head_tokens) = token_list(config, list, model);
  }
  if (!model.tied_head || lora.head_tokens.empty()) return;
  if (std::exchange(lora.head_tokens, {}) != lora.embedding_tokens)
    config.refuse(key, "the same tokens for the embeddings and the tied head");
}

}  // namespace

std::optional<ModelConfig> StoredAdapter::read_config(const fs::path& folder) {
  const fs::path file = folder / "adapter_config.json";
  if (!fs::exists(file)) return std::nullopt;
  ModelConfig found = ModelConfig::read(file);
  refuse_variants(found);
  found.fill_defaults(R"({"r": 8, "lora_alpha": 8, "lora_dropout": 0.0})");
  return found;
}

StoredAdapter::StoredAdapter(const fs::path& folder, ModelConfig adapter_config)
    : config(std::move(adapter_config)), weights(open_adapter_weights(folder)) {
  const std::regex wrappers(
      R"(^base_model\.model\.|(token_adapter\.)?base_layer\.|modules_to_save\.)");
  for (const auto& [name, info] : weights.tensors()) {
    // After a resize, PEFT also saves the untrained original beside a trained copy.
    if (name.find(".original_module.") == std::string::npos)
      names[std::regex_replace(name, wrappers, "")] = name;
  }
}

const TensorInfo* StoredAdapter::find(const std::string& name) const {
  const auto found = names.find(name);
  return found != names.end() ? &weights.tensors().at(found->second) : nullptr;
}

std::set<std::string> StoredAdapter::saved_modules() const {
  std::vector<std::string> endings;
  for (const json& name : config.values().value("modules_to_save", json())) {
    if (!name.is_string()) config.refuse("modules_to_save", "a list of names");
    endings.push_back(name.get<std::string>() + ".");
  }
  if (config.values().value("task_type", json()) == "SEQ_CLS")
    endings.insert(endings.end(), {"classifier.", "score."});
  std::set<std::string> modules;
  for (const auto& entry : names) {
    const std::string& name = entry.first;
    const auto is_inside = [&](const std::string& ending) {
      return name.find(ending) != std::string::npos;
    };
    if (name.find(".lora_") == std::string::npos && std::ranges::any_of(endings, is_inside))
      modules.insert(module_of(name));
  }
  return modules;
}

bool StoredAdapter::unties(const Architecture& model) const {
  const std::set<std::string> saved = saved_modules();
  return config.values().value("ensure_weight_tying", json()) != true &&
         (saved.contains(model.token_table_module()) || saved.contains(model.names.head_output));
}

Lora StoredAdapter::describe(const Architecture& model) const {
  Lora lora{.rank = config.integer("r"),
            .alpha = config.number("lora_alpha"),
            .dropout = config.dropout_rate("lora_dropout"),
            .rank_stabilized = config.has("use_rslora") && config.flag("use_rslora"),
            .trained_modules = saved_modules()};
  // The tensors say what was adapted, however the config's patterns chose it.
  for (const auto& [name, stored] : names) {
    if (name.ends_with(kDownSuffix))
      lora.targets.insert(name.substr(0, name.size() - kDownSuffix.size()));
  }
  if (lora.targets.empty()) throw InputError("{} has no LoRA tensors", weights.source().string());
  // The embeddings' projection has no backward pass while they are frozen.
  lora.targets.erase(model.names.prefix + model.names.embedding_projection);
  read_trained_tokens(config, model, lora);
  return lora;
}

}  // namespace lockstep

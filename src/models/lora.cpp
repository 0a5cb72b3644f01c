#include "lockstep/models/lora.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <algorithm>

#include "lockstep/base/error.h"
#include "lockstep/models/detail/adapter.h"
#include "stored_weights.h"

namespace lockstep {
namespace {

/// Their names within the block.
std::vector<std::string> linear_layers_of_a_block(const Architecture& model) {
  std::vector<std::string> names;
  for (const LinearSpec& linear : model.layer_spec(0).linear_layers())
    names.push_back(linear.name.substr(model.layer_prefix(0).size()));
  return names;
}

std::vector<std::string> adaptable_layers(const Architecture& model) {
  std::vector<std::string> names;
  for (std::int64_t i = 0; i < std::ssize(model.layers); ++i) {
    for (const LinearSpec& linear : model.layer_spec(i).linear_layers())
      names.push_back(linear.name);
  }
  return names;
}

std::set<std::string> find_targets(const Architecture& model, std::vector<std::string> wanted) {
  // PEFT's default, where it has one: queries and values, or the projection that fuses them.
  if (wanted.empty()) wanted = {model.names.qkv.front(), model.names.qkv.back()};
  const std::vector<std::string> layers = adaptable_layers(model);
  std::set<std::string> targets;
  for (const std::string& target : wanted) {
    const auto is_target = [&](const std::string& layer) {
      return target == "all-linear" || names_module(target, layer);
    };
    if (std::ranges::none_of(layers, is_target)) {
      throw InputError(
          "lora_target_modules: no layer's name ends in {}. A block has {}; "
          "all-linear takes them all",
          target, fmt::join(linear_layers_of_a_block(model), ", "));
    }
    std::ranges::copy_if(layers, std::inserter(targets, targets.end()), is_target);
  }
  return targets;
}

/// The targets' last components, which is what most tools expect, unless those would match more.
std::set<std::string> peft_target_modules(const Architecture& model) {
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

/// Frozen, a token's untrained row would leave the model unable to read it or, for EOS, to stop.
void train_new_tokens(ModelSource& source) {
  Architecture& model = source.architecture;
  Lora& lora = *model.lora;
  std::set<TokenId> tokens = source.new_tokens;
  const std::optional<TokenId> eos = source.tokenizer.token(TokenRole::kEos);
  const bool generates = model.head_kind() == HeadKind::kToken;
  if (generates && source.weights && !source.adapter && eos && head_row_is_untrained(source, *eos))
    tokens.insert(*eos);
  if (tokens.empty()) return;
  spdlog::info("LoRA also trains the embeddings of these new or untrained tokens: {}",
               fmt::join(tokens, ", "));
  const auto add = [&](const std::string& module, std::vector<std::int64_t>& rows) {
    if (lora.trained_modules && lora.trained_modules->contains(module)) return;
    for (const TokenId token : tokens) {
      if (std::ranges::count(rows, token) == 0) rows.push_back(token);
    }
  };
  add(model.token_table_module(), lora.embedding_tokens);
  if (generates && !model.tied_head) add(model.names.head_output, lora.head_tokens);
}

Lora continued_adapter(const ModelSource& source) {
  const Architecture& model = source.architecture;
  const ModuleNames& names = model.names;
  Lora lora = source.adapter->describe(model);
  std::set<std::string>& trained = *lora.trained_modules;
  if (source.new_head) trained.merge(names.head_modules());
  for (const std::string& module : trained) {
    if (module == model.token_table_module() || names.head_modules().contains(module)) continue;
    throw InputError(
        "{}: modules_to_save holds {}, but only the embeddings and the head can be trained beside "
        "LoRA. Merge the adapter with PEFT, and train on the result",
        source.adapter->config.source(), module);
  }
  return lora;
}

void write_trained_modules(nlohmann::json& config, const Architecture& model) {
  config["task_type"] = "SEQ_CLS";
  config["modules_to_save"] = {model.decoder ? "score" : "classifier"};
  for (const std::string& module : {model.names.head_dense, model.names.head_norm}) {
    if (!module.empty() && !module.starts_with("classifier."))
      config["modules_to_save"].push_back(module);
  }
}

/// Adds what a continued adapter may have changed too, and returns the file's text.
std::string finish_config(nlohmann::json config, const Architecture& model) {
  const Lora& lora = *model.lora;
  config["lora_dropout"] = lora.dropout;
  config["inference_mode"] = true;
  nlohmann::json tokens;
  if (!lora.embedding_tokens.empty()) tokens[model.token_table_module()] = lora.embedding_tokens;
  if (!lora.head_tokens.empty()) tokens[model.names.head_output] = lora.head_tokens;
  if (!tokens.is_null()) config["trainable_token_indices"] = tokens;
  return config.dump(2, ' ', /*ensure_ascii=*/false, nlohmann::json::error_handler_t::replace) +
         "\n";
}

bool is_stored_in_bf16(const ModelSource& source) {
  if (!source.weights) {
    const nlohmann::json& config = source.config.values();
    return config.value("dtype", config.value("torch_dtype", nlohmann::json())) == "bfloat16";
  }
  return std::ranges::all_of(source.weights->tensors(), [](const auto& entry) {
    return entry.second.shape.size() != 2 || entry.second.dtype == Dtype::kBF16;
  });
}

}  // namespace

at::ScalarType choose_frozen_dtype(const ModelSource& source, const LoraSettings& settings,
                                   bool bf16) {
  if (const auto chosen = settings.frozen_dtype) {
    if (chosen == FrozenDtype::kFloat32) return at::kFloat;
    return chosen == FrozenDtype::kBfloat16 ? at::kBFloat16 : at::kHalf;
  }
  // The default is bf16 only if the matmuls use it, and it loses nothing that 4 bits do not.
  return bf16 && (settings.load_in_4bit || is_stored_in_bf16(source)) ? at::kBFloat16 : at::kFloat;
}

void apply_lora(ModelSource& source, const LoraSettings& settings, bool bf16) {
  if (settings.lora_rank == 0 && !source.adapter) return;
  Architecture& model = source.architecture;
  if (source.adapter) {
    model.lora = continued_adapter(source);
    if (settings.dropout_given || settings.lora_dropout > 0)
      model.lora->dropout = settings.lora_dropout;
  } else {
    model.lora = {settings.lora_rank, settings.lora_alpha, settings.lora_dropout,
                  find_targets(model, settings.lora_target_modules)};
  }
  model.lora->frozen_dtype = choose_frozen_dtype(source, settings, bf16);
  model.lora->nf4 = settings.load_in_4bit;
  if (source.rules != DataRules::kVersion1) train_new_tokens(source);
  if (source.vocabulary_grew() && !source.adapter && model.lora->embedding_tokens.empty())
    spdlog::warn("LoRA freezes the embeddings, so the new tokens keep their starting rows");
}

void adopt_adapter_keys(const ModelSource& source, LoraSettings& settings) {
  if (!source.adapter) return;
  const Lora stored = source.adapter->describe(source.architecture);
  const auto require = [&](bool agrees, std::string_view key, const auto& value) {
    if (agrees) return;
    throw InputError(
        "{} differs from the adapter that this job continues, which has {} ({}). Remove the key, "
        "or give a merged model to start a new adapter",
        key, value, source.adapter->config.source());
  };
  require(settings.lora_rank == 0 || settings.lora_rank == stored.rank, "lora_rank", stored.rank);
  require((!settings.alpha_given && settings.lora_alpha == LoraSettings().lora_alpha) ||
              settings.lora_alpha == stored.alpha,
          "lora_alpha", stored.alpha);
  require(settings.lora_target_modules.empty() ||
              find_targets(source.architecture, settings.lora_target_modules) == stored.targets,
          "lora_target_modules",
          source.adapter->config.values().value("target_modules", nlohmann::json()).dump());
  settings.lora_rank = stored.rank;
  settings.lora_alpha = stored.alpha;
  if (!settings.dropout_given && settings.lora_dropout == 0) settings.lora_dropout = stored.dropout;
}

std::string peft_config(const Architecture& model, const ModelSettings& settings) {
  const Lora& lora = *model.lora;
  nlohmann::json config = {{"peft_type", "LORA"},
                           {"task_type", "CAUSAL_LM"},
                           {"base_model_name_or_path", settings.model_name_or_path},
                           {"r", lora.rank},
                           {"lora_alpha", lora.alpha},

                           {"target_modules", peft_target_modules(model)},
                           {"fan_in_fan_out", model.transposed_weights},
                           {"bias", "none"}};
  // Some readers take only an integer here.
  if (const auto whole = std::llround(lora.alpha); static_cast<double>(whole) == lora.alpha)
    config["lora_alpha"] = whole;
  if (settings.model_revision != "main") config["revision"] = settings.model_revision;
  if (model.head_kind() == HeadKind::kClassifier) write_trained_modules(config, model);
  return finish_config(std::move(config), model);
}

std::string adapter_config(const ModelSource& source, const ModelSettings& settings) {
  if (!source.adapter) return peft_config(source.architecture, settings);
  nlohmann::json config = source.adapter->config.values();
  if (source.new_head) write_trained_modules(config, source.architecture);
  return finish_config(std::move(config), source.architecture);
}

}  // namespace lockstep

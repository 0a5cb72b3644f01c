#include "config_fields.h"

#include <spdlog/spdlog.h>

#include "lockstep/base/error.h"

namespace lockstep {

void check_common_fields(const ModelConfig& config, const Architecture& model,
                         bool trust_remote_code) {
  config.require("is_causal", model.decoder);
  config.require("quantization_config", nullptr);
  config.require("transformers_weights", "model.safetensors");
  // transformers maps these onto a family's own names, such as GPT-2's n_head.
  config.require("hidden_size", model.hidden);
  config.require("num_attention_heads", model.heads);
  config.require("num_hidden_layers", model.layers.size());
  config.require("max_position_embeddings", model.positions);
  if (!config.has("auto_map")) return;
  if (trust_remote_code) {
    throw InputError(
        "{}: auto_map names Python code, which cannot run here. Remove trust_remote_code to use "
        "the built-in {} model",
        config.source(), config.text("model_type"));
  }
  spdlog::warn(
      "{}: auto_map is dropped; as in transformers without trust_remote_code, this is the built-in "
      "{} model",
      config.source(), config.text("model_type"));
}

void drop_file_references(ModelConfig& config) {
  for (const char* key : {"_name_or_path", "auto_map", "custom_pipelines", "transformers_weights"})
    config.values().erase(key);
}

}  // namespace lockstep

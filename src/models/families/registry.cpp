#include <array>

#include "families.h"
#include "lockstep/base/error.h"

namespace lockstep {

// Each is defined in the family's own file.
namespace families {
Family gpt2(), gpt_neo(), bert(), roberta(), xlm_roberta(), distilbert(), electra(), llama(),
    mistral(), qwen2(), qwen3(), camembert(), modernbert(), gpt_neox(), gemma2(), gemma3_text(),
    phi3();
}  // namespace families

Family find_family(const ModelConfig& config) {
  constexpr std::array kFamilies = {
      families::gpt2,        families::gpt_neo,    families::bert,    families::roberta,
      families::xlm_roberta, families::distilbert, families::electra, families::llama,
      families::mistral,     families::qwen2,      families::qwen3,   families::camembert,
      families::modernbert,  families::gpt_neox,   families::gemma2,  families::gemma3_text,
      families::phi3,
  };
  const std::string model_type = config.text("model_type");
  std::string known;
  for (const auto make : kFamilies) {
    Family family = make();
    if (family.model_type == model_type) return family;
    known += fmt::format("{}{}", known.empty() ? "" : ", ", family.model_type);
  }
  config.refuse("model_type", "one of " + known);
}

std::string families::extend_defaults(std::string_view shared, std::string_view own) {
  nlohmann::json defaults = nlohmann::json::parse(shared);
  defaults.update(nlohmann::json::parse(own));
  return defaults.dump();
}

std::optional<std::vector<bool>> families::read_sliding_layers(const ModelConfig& config,
                                                               std::size_t layers) {
  if (!config.has("layer_types")) return std::nullopt;
  const nlohmann::json& types = config.values()["layer_types"];
  if (!types.is_array() || types.size() != layers)
    config.refuse("layer_types", "one entry for each layer");
  std::vector<bool> sliding(layers);
  for (std::size_t i = 0; i < layers; ++i) sliding[i] = types[i] == "sliding_attention";
  return sliding;
}

void families::read_width(Architecture& model, const ModelConfig& config,
                          const std::string& hidden_key, const std::string& heads_key) {
  model.hidden = model.embedding_size = config.integer(hidden_key);
  model.heads = model.key_heads = config.integer(heads_key);
  if (model.hidden % model.heads != 0) {
    config.refuse(heads_key, fmt::format("a divisor of {} ({})", hidden_key, model.hidden));
  }
  model.head_size = model.hidden / model.heads;
}

}  // namespace lockstep

#include <algorithm>
#include <cmath>
#include <numbers>

#include "families.h"

namespace lockstep::families {
namespace {

double positive(const ModelConfig& config, const std::string& key) {
  if (config.number(key) == 0) config.refuse(key, "a number above 0");
  return config.number(key);
}

/// Llama 3's RoPE scaling: low frequencies are divided by `factor`, high ones stay, and those
/// between are interpolated.
void scale_as_llama3(std::vector<float>& frequencies, const ModelConfig& rope, double positions) {
  const double factor = positive(rope, "factor");
  const double low = positive(rope, "low_freq_factor");
  const double high = positive(rope, "high_freq_factor");
  if (high < low) rope.refuse("high_freq_factor", "at least low_freq_factor");
  const std::string context_key = "original_max_position_embeddings";
  const double context = rope.has(context_key) ? positive(rope, context_key) : positions;
  for (float& frequency : frequencies) {
    const double waves = context * frequency / (2 * std::numbers::pi);
    const double kept = waves <= low ? 0 : std::min(1.0, (waves - low) / (high - low));
    frequency = static_cast<float>(frequency * (kept + ((1 - kept) / factor)));
  }
}

}  // namespace

std::vector<float> read_rotary_frequencies(ModelConfig& config, std::int64_t head_size) {
  const std::string key = config.has("rope_scaling") ? "rope_scaling" : "rope_parameters";
  const ModelConfig rope(config.has(key) ? config.values()[key] : nlohmann::json::object(),
                         config.source() + ", " + key);
  config.require("partial_rotary_factor", 1);
  rope.require("partial_rotary_factor", 1);
  const double theta = positive(rope.has("rope_theta") ? rope : config, "rope_theta");
  config.values()["rope_theta"] = theta;

  // In fp32, as transformers has them: a large position magnifies any rounding difference.
  std::vector<float> frequencies;
  for (std::int64_t i = 0; i < head_size; i += 2) {
    const float exponent = static_cast<float>(i) / static_cast<float>(head_size);
    frequencies.push_back(1 / std::pow(static_cast<float>(theta), exponent));
  }
  const std::string type_key = rope.has("rope_type") ? "rope_type" : "type";
  const std::string type = rope.has(type_key) ? rope.text(type_key) : "default";
  if (type == "default") return frequencies;
  if (type == "llama3") {
    scale_as_llama3(frequencies, rope, config.number("max_position_embeddings"));
  } else if (type == "linear") {
    for (float& frequency : frequencies) frequency /= static_cast<float>(positive(rope, "factor"));
  } else {
    rope.refuse(type_key, "default, linear or llama3");
  }
  config.values()["rope_scaling"] = rope.values();
  return frequencies;
}

}  // namespace lockstep::families

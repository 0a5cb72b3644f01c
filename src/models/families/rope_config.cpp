#include "rope_config.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace lockstep::families {
namespace {

double positive(const ModelConfig& config, const std::string& key) {
  if (config.number(key) == 0) config.refuse(key, "a number above 0");
  return config.number(key);
}

/// One table's settings.
struct RopeSettings {
  const ModelConfig& config;
  const ModelConfig& rope;
  double base;
  /// How many of a head's channels are rotated.
  std::int64_t channels;

  /// The context length before it was extended.
  [[nodiscard]] double original_length() const {
    const std::string key = "original_max_position_embeddings";
    if (config.has(key)) return positive(config, key);
    return rope.has(key) ? positive(rope, key) : config.number("max_position_embeddings");
  }
  [[nodiscard]] double extension() const {
    return rope.has("factor") ? positive(rope, "factor")
                              : config.number("max_position_embeddings") / original_length();
  }
  /// A 0 counts as unset.
  [[nodiscard]] double given_or(const std::string& key, double fallback) const {
    return rope.has(key) && rope.number(key) > 0 ? rope.number(key) : fallback;
  }

  /// In fp32, as transformers has them: a large position magnifies any rounding difference.
  [[nodiscard]] float period(std::int64_t pair) const {
    return std::pow(static_cast<float>(base),
                    static_cast<float>(2 * pair) / static_cast<float>(channels));
  }
  [[nodiscard]] std::vector<float> frequencies() const {
    std::vector<float> all(channels / 2);
    for (std::int64_t i = 0; i < std::ssize(all); ++i) all[i] = 1 / period(i);
    return all;
  }
};

/// Low frequencies are divided by `factor`, high ones stay, and those between are interpolated.
RopeTable llama3_table(const RopeSettings& settings) {
  const ModelConfig& rope = settings.rope;
  const double factor = positive(rope, "factor");
  const double low = positive(rope, "low_freq_factor");
  const double high = positive(rope, "high_freq_factor");
  if (high < low) rope.refuse("high_freq_factor", "at least low_freq_factor");
  RopeTable table{settings.frequencies()};
  for (float& frequency : table.frequencies) {
    const double waves = settings.original_length() * frequency / (2 * std::numbers::pi);
    const double kept = waves <= low ? 0 : std::min(1.0, (waves - low) / (high - low));
    frequency = static_cast<float>(frequency * (kept + ((1 - kept) / factor)));
  }
  return table;
}

/// As Llama 3's, but the ramp is linear in the channel, and the scores are scaled up.
RopeTable yarn_table(const RopeSettings& settings) {
  const ModelConfig& rope = settings.rope;
  const double factor = settings.extension();
  const auto channels = static_cast<double>(settings.channels);
  const auto pair_that_turns = [&](double waves) {
    return channels * std::log(settings.original_length() / (waves * 2 * std::numbers::pi)) /
           (2 * std::log(settings.base));
  };
  const bool whole = !rope.has("truncate") || rope.flag("truncate");
  const double fast = pair_that_turns(settings.given_or("beta_fast", 32));
  const double slow = pair_that_turns(settings.given_or("beta_slow", 1));
  const double first = std::max(whole ? std::floor(fast) : fast, 0.0);
  const double last = std::min(whole ? std::ceil(slow) : slow, channels - 1);
  RopeTable table{settings.frequencies()};
  for (std::int64_t i = 0; i < std::ssize(table.frequencies); ++i) {
    const double slowed = std::clamp(
        (static_cast<double>(i) - first) / (last == first ? 1e-3 : last - first), 0.0, 1.0);
    table.frequencies[i] *= static_cast<float>(1 - slowed + (slowed / factor));
  }
  const auto gain = [&](double slope) {
    return 1 + (0.1 * slope * std::log(std::max(factor, 1.0)));
  };
  const double above = settings.given_or("mscale", 0);
  const double below = settings.given_or("mscale_all_dim", 0);
  table.scaling.attention_factor = static_cast<float>(settings.given_or(
      "attention_factor", above > 0 && below > 0 ? gain(above) / gain(below) : gain(1)));
  return table;
}

/// Each frequency has a divisor for short sequences, and one for long ones.
RopeTable longrope_table(const RopeSettings& settings) {
  const auto divided_by = [&](const std::string& key) {
    const nlohmann::json divisors = settings.rope.values().value(key, nlohmann::json());
    std::vector<float> frequencies(settings.channels / 2);
    const auto is_positive = [](const nlohmann::json& x) { return x.is_number() && x > 0; };
    if (!divisors.is_array() || divisors.size() != frequencies.size() ||
        !std::all_of(divisors.begin(), divisors.end(), is_positive))
      settings.rope.refuse(key, fmt::format("a list of {} numbers above 0", frequencies.size()));
    for (std::int64_t i = 0; i < std::ssize(frequencies); ++i)
      frequencies[i] = 1 / (divisors[i].get<float>() * settings.period(i));
    return frequencies;
  };
  const double length = settings.original_length();
  const double gain =
      std::sqrt(1 + (std::log(std::max(settings.extension(), 1.0)) / std::log(length)));
  return {divided_by("short_factor"),
          {static_cast<float>(settings.given_or("attention_factor", gain)),
           divided_by("long_factor"), std::llround(length)}};
}

std::string type_key(const ModelConfig& rope) {
  return rope.has("rope_type") ? "rope_type" : "type";
}

std::string type_of(const ModelConfig& rope) {
  return rope.has(type_key(rope)) ? rope.text(type_key(rope)) : "default";
}

std::int64_t rotated_channels(ModelConfig& config, const ModelConfig& rope, const RopeKeys& keys,
                              std::int64_t head_size) {
  const std::string inner = "partial_rotary_factor";
  if (keys.share.empty()) {
    config.require(inner, 1);
    rope.require(inner, 1);
    if (head_size % 2 != 0)
      config.refuse("num_attention_heads", "one that gives an even head size");
    return head_size;
  }
  const ModelConfig& holder = rope.has(inner) ? rope : config;
  const std::string& key = rope.has(inner) ? inner : keys.share;
  const double share = holder.number(key);
  const auto channels =
      static_cast<std::int64_t>(static_cast<double>(head_size) * std::min(share, 1.0));
  if (share > 1 || channels == 0 || channels % 2 != 0)
    holder.refuse(key,
                  fmt::format("a share that is an even number of a head's {} channels", head_size));
  config.values()[keys.share] = share;
  return channels;
}

RopeTable read_table(ModelConfig& config, const ModelConfig& rope, const RopeKeys& keys,
                     std::int64_t head_size) {
  const double base =
      rope.has("rope_theta") ? positive(rope, "rope_theta") : positive(config, keys.base);
  config.values()[keys.base] = base;
  const RopeSettings settings{config, rope, base, rotated_channels(config, rope, keys, head_size)};
  const std::string type = type_of(rope);
  if (type == "longrope" || (keys.old_longrope_names && (type == "su" || type == "yarn")))
    return longrope_table(settings);
  if (type == "yarn") return yarn_table(settings);
  if (type == "llama3") return llama3_table(settings);
  RopeTable table{settings.frequencies()};
  if (type == "default") return table;
  if (type != "linear") rope.refuse(type_key(rope), "default, linear, llama3, yarn or longrope");
  for (float& frequency : table.frequencies)
    frequency /= static_cast<float>(positive(rope, "factor"));
  return table;
}

ModelConfig section(const ModelConfig& config, const std::string& key) {
  return {config.has(key) ? config.values()[key] : nlohmann::json::object(),
          config.source() + ", " + key};
}

void set_first_table(Architecture& model, RopeTable table) {
  model.rotary_frequencies = std::move(table.frequencies);
  model.rope_scaling = std::move(table.scaling);
}

}  // namespace

void read_rope(Architecture& model, ModelConfig& config, const RopeKeys& keys) {
  const ModelConfig rope =
      section(config, config.has("rope_scaling") ? "rope_scaling" : "rope_parameters");
  set_first_table(model, read_table(config, rope, keys, model.head_size));
  if (type_of(rope) != "default") config.values()["rope_scaling"] = rope.values();
}

void read_global_and_local_rope(Architecture& model, ModelConfig& config,
                                const std::string& global_base, const std::string& local_base,
                                bool scales_both) {
  const ModelConfig by_type = section(config, "rope_parameters");
  const ModelConfig scaling = section(config, "rope_scaling");
  ModelConfig global = section(by_type, "full_attention");
  ModelConfig local = section(by_type, "sliding_attention");
  global.values().update(scaling.values());
  if (scales_both) local.values().update(scaling.values());
  set_first_table(model, read_table(config, global, {global_base}, model.head_size));
  model.more_rope_tables = {read_table(config, local, {local_base}, model.head_size)};
  if (!scales_both && type_of(global) != "default")
    config.values()["rope_scaling"] = global.values();
}

}  // namespace lockstep::families

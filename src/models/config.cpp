#include "lockstep/models/config.h"

#include <spdlog/spdlog.h>

#include <array>
#include <vector>

#include "lockstep/base/error.h"
#include "lockstep/base/files.h"

namespace lockstep {
namespace {

using nlohmann::json;

/// Keys that transformers 4 wrote, and the key that holds their values in version 5.
constexpr auto kSupersededKeys = std::to_array<std::pair<const char*, const char*>>(
    {{"rope_theta", "rope_parameters"},
     {"rope_local_base_freq", "rope_parameters"},
     {"rotary_emb_base", "rope_parameters"},
     {"rotary_pct", "rope_parameters"},
     {"sliding_window_pattern", "layer_types"},
     {"global_attn_every_n_layers", "layer_types"}});

/// Splits at the commas outside brackets, so that a value can be a list.
std::vector<std::string> split_assignments(std::string_view text) {
  std::vector<std::string> parts(1);
  int depth = 0;
  for (const char c : text) {
    depth += static_cast<int>(c == '[') - static_cast<int>(c == ']');
    if (c == ',' && depth == 0) {
      parts.emplace_back();
    } else if (c != ' ') {
      parts.back() += c;
    }
  }
  std::erase(parts, "");
  return parts;
}

json parse_value(const std::string& text) {
  if (text == "True" || text == "False") return text == "True";
  if (text == "None") return nullptr;
  const json value = json::parse(text, nullptr, /*allow_exceptions=*/false);
  return value.is_discarded() ? json(text) : value;
}

}  // namespace

ModelConfig::ModelConfig(json values, std::string source)
    : values_(std::move(values)), source_(std::move(source)) {
  if (!values_.is_object()) throw InputError("{} is not a JSON object", source_);
}

ModelConfig ModelConfig::read(const fs::path& file) {
  try {
    return {json::parse(read_file(file)), file.string()};
  } catch (const json::exception& error) {
    throw InputError("{} is not valid JSON: {}", file.string(), error.what());
  }
}

void ModelConfig::fill_defaults(std::string_view defaults) {
  json filled = json::parse(defaults);
  filled.update(values_);
  values_ = std::move(filled);
}

void ModelConfig::override(std::string_view assignments) {
  for (const std::string& assignment : split_assignments(assignments)) {
    const auto equals = assignment.find('=');
    if (equals == std::string::npos) {
      throw InputError("config_overrides: expected key=value, not \"{}\"", assignment);
    }
    const std::string key = assignment.substr(0, equals);
    if (!values_.contains(key)) {
      std::string known;
      for (const auto& item : values_.items()) known += " " + item.key();
      throw InputError("config_overrides: this model has no key {}. It has:{}", key, known);
    }
    values_[key] = parse_value(assignment.substr(equals + 1));
  }
  for (const auto& [older, newer] : kSupersededKeys) {
    if (assignments.find(older) != std::string_view::npos && has(newer))
      spdlog::warn("config_overrides: {} has no effect while {} is set; add {}=None", older, newer,
                   newer);
  }
  if (!assignments.empty()) source_ += " with config_overrides";
}

bool ModelConfig::has(const std::string& key) const {
  return values_.contains(key) && !values_[key].is_null();
}

std::int64_t ModelConfig::integer(const std::string& key, std::int64_t least) const {
  constexpr std::int64_t kMost = 1 << 30;
  if (!has(key) || !values_[key].is_number_integer() || values_[key] < least ||
      values_[key] > kMost) {
    refuse(key, fmt::format("a whole number from {} to {}", least, kMost));
  }
  return values_[key];
}

std::int64_t ModelConfig::layer_count(const std::string& key) const {
  if (integer(key) > 10000) refuse(key, "at most 10000 layers");
  return integer(key);
}

double ModelConfig::number(const std::string& key) const {
  if (!has(key) || !values_[key].is_number() || values_[key] < 0)
    refuse(key, "a number, 0 or more");
  return values_[key];
}

double ModelConfig::dropout_rate(const std::string& key) const {
  if (number(key) >= 1) refuse(key, "a rate below 1");
  return number(key);
}

bool ModelConfig::flag(const std::string& key) const {
  if (!has(key) || !values_[key].is_boolean()) refuse(key, "true or false");
  return values_[key];
}

std::string ModelConfig::text(const std::string& key) const {
  if (!has(key) || !values_[key].is_string()) refuse(key, "a name");
  return values_[key];
}

Activation ModelConfig::activation(const std::string& key) const {
  const std::string name = text(key);
  if (name == "gelu" || name == "gelu_python") return Activation::kGelu;
  if (name == "gelu_new" || name == "gelu_fast" || name == "gelu_pytorch_tanh") {
    return Activation::kGeluTanh;
  }
  if (name == "relu") return Activation::kRelu;
  if (name == "silu" || name == "swish") return Activation::kSilu;
  if (name == "tanh") return Activation::kTanh;
  refuse(key, "gelu, gelu_new, relu, silu or tanh");
}

void ModelConfig::require(const std::string& key, const json& supported) const {
  if (has(key) && values_[key] != supported) {
    refuse(key, supported.dump() + ", the only value that Lockstep supports");
  }
}

void ModelConfig::refuse(const std::string& key, std::string_view expected) const {
  throw InputError("{}: {} is {}; expected {}", source_, key,
                   values_.contains(key) ? values_[key].dump() : "missing", expected);
}

}  // namespace lockstep

#pragma once

#include <cstdint>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "lockstep/ops/activation.h"

namespace lockstep {

/// A model's `config.json`. Keys that Lockstep does not know are kept, and saved again.
/// The readers throw InputError naming the file and the key.
class ModelConfig {
 public:
  ModelConfig(nlohmann::json values, std::string source);
  static ModelConfig read(const std::filesystem::path& file);

  /// Adds the keys of a JSON object that are missing here.
  void fill_defaults(std::string_view defaults);
  /// Applies "n_layer=2,n_embd=64".
  void override(std::string_view assignments);

  /// False for null too.
  [[nodiscard]] bool has(const std::string& key) const;
  [[nodiscard]] std::int64_t integer(const std::string& key, std::int64_t least = 1) const;
  [[nodiscard]] std::int64_t layer_count(const std::string& key) const;
  [[nodiscard]] double number(const std::string& key) const;
  [[nodiscard]] double dropout_rate(const std::string& key) const;
  [[nodiscard]] bool flag(const std::string& key) const;
  [[nodiscard]] std::string text(const std::string& key) const;
  [[nodiscard]] Activation activation(const std::string& key) const;

  /// For an option of which only one value is implemented.
  void require(const std::string& key, const nlohmann::json& supported) const;
  [[noreturn]] void refuse(const std::string& key, std::string_view expected) const;

  nlohmann::json& values() { return values_; }
  [[nodiscard]] const nlohmann::json& values() const { return values_; }
  [[nodiscard]] const std::string& source() const { return source_; }

 private:
  nlohmann::json values_;
  std::string source_;
};

}  // namespace lockstep

#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep::text {

/// A JSON value that knows its file and key, so that a wrong type is an InputError naming both.
/// A missing key reads as null.
class Spec {
 public:
  Spec();
  Spec(nlohmann::json value, std::string file);
  static Spec parse(std::string_view json, std::string file);
  /// A value that comes from no file.
  static Spec built_in(nlohmann::json value);

  [[nodiscard]] Spec operator[](const std::string& key) const;
  /// A list's elements; none for null.
  [[nodiscard]] std::vector<Spec> items() const;
  /// Flattens a stage of the pipeline, such as the normalizer, into its steps. A `Sequence` lists
  /// its children under `key`. Empty for null.
  [[nodiscard]] std::vector<Spec> steps(const std::string& key) const;
  /// An object's keys; none for null.
  [[nodiscard]] std::vector<std::string> keys() const;
  [[nodiscard]] bool has(const std::string& key) const;

  [[nodiscard]] bool is_null() const;
  [[nodiscard]] bool is_object() const;
  [[nodiscard]] std::string text() const;
  [[nodiscard]] std::string text_or(const std::string& fallback) const;
  [[nodiscard]] bool flag_or(bool fallback) const;
  [[nodiscard]] double number() const;
  /// A whole number from 0 to 2^31 - 1.
  [[nodiscard]] std::int32_t index() const;

  [[nodiscard]] const nlohmann::json& json() const { return *value_; }
  [[nodiscard]] std::string dump() const;

  [[noreturn]] void fail(std::string_view problem) const;
  /// Fails with "`value` is not supported".
  [[noreturn]] void refuse() const;

 private:
  [[nodiscard]] Spec child(const nlohmann::json& value, std::string path) const;

  std::shared_ptr<const nlohmann::json> value_;
  std::string file_;
  std::string path_;
};

}  // namespace lockstep::text

#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace lockstep {

/// A copy of the environment variables, so that code which depends on them is a pure function.
class Environment {
 public:
  using Variables = std::map<std::string, std::string, std::less<>>;

  Environment() = default;
  explicit Environment(Variables variables) : variables_(std::move(variables)) {}
  static Environment of_this_process();

  /// nullopt when unset. A variable set to "" gives an empty string.
  [[nodiscard]] std::optional<std::string> get(std::string_view name) const;
  /// nullopt when unset or not an integer.
  [[nodiscard]] std::optional<std::int64_t> get_integer(std::string_view name) const;
  /// `$XDG_CACHE_HOME`, else `~/.cache`.
  [[nodiscard]] std::filesystem::path cache_home() const;

 private:
  Variables variables_;
};

}  // namespace lockstep

#include "lockstep/base/environment.h"

#include <unistd.h>

#include <charconv>

namespace lockstep {

Environment Environment::of_this_process() {
  Variables variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const auto equals = text.find('=');
    if (equals != std::string_view::npos) {
      variables.emplace(text.substr(0, equals), text.substr(equals + 1));
    }
  }
  return Environment(std::move(variables));
}

std::optional<std::string> Environment::get(std::string_view name) const {
  const auto found = variables_.find(name);
  if (found == variables_.end()) return std::nullopt;
  return found->second;
}

std::optional<std::int64_t> Environment::get_integer(std::string_view name) const {
  const std::string text = get(name).value_or("");
  const char* end = text.data() + text.size();
  std::int64_t value = 0;
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error != std::errc() || stop != end) return std::nullopt;
  return value;
}

std::filesystem::path Environment::cache_home() const {
  if (const auto xdg = get("XDG_CACHE_HOME"); xdg && !xdg->empty()) return *xdg;
  return std::filesystem::path(get("HOME").value_or(".")) / ".cache";
}

}  // namespace lockstep

#include "lockstep/base/environment.h"

#include <unistd.h>

#include "lockstep/base/strings.h"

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
  return parse_exact<std::int64_t>(get(name).value_or(""));
}

std::filesystem::path Environment::cache_home() const {
  if (const auto xdg = get("XDG_CACHE_HOME"); xdg && !xdg->empty()) return *xdg;
  return std::filesystem::path(get("HOME").value_or(".")) / ".cache";
}

}  // namespace lockstep

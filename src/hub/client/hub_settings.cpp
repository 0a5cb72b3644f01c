#include "hub_settings.h"

#include <strings.h>
#include <unistd.h>

#include <algorithm>
#include <sstream>

#include "lockstep/base/detail/variables.h"
#include "lockstep/base/files.h"

namespace lockstep {
namespace {

fs::path path_from(const Environment& environment, std::initializer_list<std::string_view> names,
                   const fs::path& fallback) {
  const auto value = first_set(environment, names);
  if (!value) return fallback;
  const auto home = environment.get("HOME");
  return home && value->starts_with("~/") ? *home + value->substr(1) : *value;
}

fs::path home_of(const Environment& environment) {
  return path_from(environment, {"HF_HOME"}, environment.cache_home() / "huggingface");
}

std::string token_of(const Environment& environment, const std::string& given) {
  auto text =
      given.empty() ? first_set(environment, {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}) : given;
  const fs::path file = path_from(environment, {"HF_TOKEN_PATH"}, home_of(environment) / "token");
  // In a shared HF_HOME the file is often someone else's, and public models need no token.
  if (!text && ::access(file.c_str(), R_OK) == 0) text = read_file(file);
  std::string token;
  std::istringstream(text.value_or("")) >> token;
  return token;
}

bool is_offline(const Environment& environment, bool for_datasets) {
  auto value = for_datasets ? first_set(environment, {"HF_DATASETS_OFFLINE"}) : std::nullopt;
  if (!value) value = first_set(environment, {"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"});
  const auto words = {"1", "on", "yes", "true"};
  return value && std::ranges::any_of(words, [&](const char* word) {
           return ::strcasecmp(word, value->c_str()) == 0;
         });
}

std::chrono::seconds seconds_from(const Environment& environment, std::string_view name,
                                  std::int64_t fallback) {
  constexpr std::int64_t kHour = 3600;
  return std::chrono::seconds(
      std::clamp<std::int64_t>(environment.get_integer(name).value_or(fallback), 1, kHour));
}

}  // namespace

HubSettings::HubSettings(const Environment& environment, const std::string& given_token,
                         bool for_datasets)
    : endpoint(first_set(environment, {"HF_ENDPOINT"}).value_or("https://huggingface.co")),
      cache(path_from(environment, {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"},
                      home_of(environment) / "hub")),
      token(token_of(environment, given_token)),
      token_name(given_token.empty() ? "HF_TOKEN" : "--token"),
      offline(is_offline(environment, for_datasets)),
      etag_timeout(seconds_from(environment, "HF_HUB_ETAG_TIMEOUT", 10)),
      download_timeout(seconds_from(environment, "HF_HUB_DOWNLOAD_TIMEOUT", 30)) {
  while (endpoint.ends_with('/')) endpoint.pop_back();
}

}  // namespace lockstep

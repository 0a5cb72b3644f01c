#include "spec.h"

#include <limits>
#include <nlohmann/json.hpp>

#include "file_limits.h"
#include "lockstep/base/error.h"

namespace lockstep::text {

namespace {

using Json = nlohmann::json;

// Runs before the parser, which would build the whole tree first.
void check_limits(std::string_view json, const std::string& file) {
  if (json.size() > kMaxSettingsBytes) {
    throw InputError("{}: the settings are over the limit of {} MiB", file,
                     kMaxSettingsBytes / kMebibyte);
  }
  std::size_t depth = 0;
  std::size_t values = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < json.size(); ++i) {
    const char character = json[i];
    if (character == '\\') ++i;
    if (character == '"') in_string = !in_string;
    if (in_string) continue;
    const bool opens = character == '[' || character == '{';
    if ((character == ']' || character == '}') && depth > 0) --depth;
    if (opens && ++depth > kMaxNesting) {
      throw InputError("{}: nested more than {} deep", file, kMaxNesting);
    }
    if ((opens || character == ',') && ++values > kMaxSettingsValues) {
      throw InputError("{}: the settings are over the limit of {} values", file,
                       kMaxSettingsValues);
    }
  }
}

}  // namespace

Spec::Spec() : Spec(Json(), "") {}

Spec::Spec(Json value, std::string file)
    : value_(std::make_shared<const Json>(std::move(value))), file_(std::move(file)) {}

Spec Spec::parse(std::string_view json, std::string file) {
  check_limits(json, file);
  try {
    Json value = Json::parse(json);
    return {std::move(value), std::move(file)};
  } catch (const Json::exception& error) {
    throw InputError("{} is not valid JSON: {}", file, error.what());
  }
}

Spec Spec::built_in(Json value) { return {std::move(value), "the tokenizer's settings"}; }

Spec Spec::child(const Json& value, std::string path) const {
  Spec result = *this;
  result.value_ = {value_, &value};
  result.path_ = std::move(path);
  return result;
}

Spec Spec::operator[](const std::string& key) const {
  static const Json null;
  return child(has(key) ? value_->at(key) : null, path_.empty() ? key : path_ + "." + key);
}

std::vector<Spec> Spec::items() const {
  if (!is_null() && !value_->is_array()) fail("expected a list");
  std::vector<Spec> result;
  for (const Json& item : *value_) {
    result.push_back(child(item, fmt::format("{}[{}]", path_, result.size())));
  }
  return result;
}

std::vector<Spec> Spec::steps(const std::string& key) const {
  if (is_null()) return {};
  if ((*this)["type"].text() != "Sequence") return {*this};
  std::vector<Spec> result;
  for (const Spec& item : (*this)[key].items()) {
    for (Spec& step : item.steps(key)) result.push_back(std::move(step));
    if (result.size() > kMaxSteps) fail(fmt::format("over the limit of {} steps", kMaxSteps));
  }
  return result;
}

std::vector<std::string> Spec::keys() const {
  if (!is_null() && !is_object()) fail("expected an object");
  std::vector<std::string> result;
  for (const auto& item : value_->items()) result.push_back(item.key());
  return result;
}

bool Spec::has(const std::string& key) const {
  if (!is_null() && !is_object()) fail("expected an object");
  return value_->contains(key);
}

bool Spec::is_null() const { return value_->is_null(); }

bool Spec::is_object() const { return value_->is_object(); }

std::string Spec::text() const {
  if (!value_->is_string()) fail("expected a string");
  return value_->get<std::string>();
}

std::string Spec::text_or(const std::string& fallback) const {
  return is_null() ? fallback : text();
}

bool Spec::flag_or(bool fallback) const {
  if (is_null()) return fallback;
  if (!value_->is_boolean()) fail("expected true or false");
  return value_->get<bool>();
}

double Spec::number() const {
  if (!value_->is_number()) fail("expected a number");
  return value_->get<double>();
}

std::int32_t Spec::index() const {
  constexpr std::int32_t kMax = std::numeric_limits<std::int32_t>::max();
  if (!value_->is_number_integer() || number() < 0 || number() > kMax) {
    fail(fmt::format("expected a whole number from 0 to {}", kMax));
  }
  return value_->get<std::int32_t>();
}

std::string Spec::dump() const { return value_->dump(); }

void Spec::fail(std::string_view problem) const {
  throw InputError("{}: {}{}{}", file_, path_, path_.empty() ? "" : ": ", problem);
}

void Spec::refuse() const {
  fail(fmt::format("{} is not supported; docs/tokenizers.md lists what is", dump()));
}

}  // namespace lockstep::text

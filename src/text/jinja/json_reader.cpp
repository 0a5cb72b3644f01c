#include <simdjson.h>

#include <cmath>
#include <unordered_map>

#include "lockstep/base/strings.h"
#include "str.h"

namespace lockstep::jinja {
namespace {

// Half the limit of any value, so that a template can still wrap what it is given.
constexpr int kMaxJsonDepth = kMaxValueDepth / 2;

Value read_json(simdjson::ondemand::value json, int depth);

Value read_object(simdjson::ondemand::object object, int depth) {
  constexpr std::size_t kFew = 16;
  Dict entries;
  entries.reserve(2);
  std::unordered_map<std::string_view, std::size_t> places;  // Of the keys after the first few.
  for (simdjson::ondemand::field field : object) {
    const std::string_view key = field.unescaped_key();
    const auto few = std::span(entries).first(std::min(kFew, entries.size()));
    std::size_t place = std::ranges::find(few, key, &Dict::value_type::first) - few.begin();
    if (place == kFew) place = places.try_emplace(key, entries.size()).first->second;
    if (place == entries.size()) entries.emplace_back(key, Value());
    entries[place].second = read_json(field.value(), depth + 1);
  }
  return Value(std::move(entries));
}

Value read_json(simdjson::ondemand::value json, int depth) {
  std::string_view token = json.raw_json_token();
  if (token.empty() || depth > kMaxJsonDepth) throw simdjson::simdjson_error(simdjson::DEPTH_ERROR);
  if (token[0] == '"') return Value(json.get_string().value());
  if (token[0] == '{') return read_object(json.get_object(), depth);
  if (token[0] == '[') {
    List items;
    for (auto item : json.get_array()) items.push_back(read_json(item.value(), depth + 1));
    return Value(std::move(items));
  }
  // Python reads more numbers than simdjson does.
  token = token.substr(0, token.find_last_not_of(" \t\r\n") + 1);
  const std::string_view digits = token.substr(token.starts_with('-') ? 1 : 0);
  if (token == "null") return {};
  if (token == "true" || token == "false") return Value(token == "true");
  if (token == "NaN" || digits == "Infinity") return Value(*parse_exact<double>(token));
  if (digits.empty() || !std::ranges::all_of(digits, is_digit) ||
      (digits[0] == '0' && digits.size() > 1)) {
    return Value(json.get_double().value());
  }
  const auto integer = parse_exact<std::int64_t>(token);
  return integer ? Value(*integer) : Value(token).with_kind(Kind::kBigInt);
}

}  // namespace

std::optional<Value> Value::parse_json(std::string_view text) {
  thread_local simdjson::ondemand::parser parser;
  // In brackets, a lone scalar is read like any other.
  std::string padded;
  padded.reserve(text.size() + 2 + simdjson::SIMDJSON_PADDING);
  padded.append("[").append(text).append("]");
  try {
    simdjson::ondemand::document document =
        parser.iterate(padded.data(), padded.size(), padded.capacity());
    const Value all = read_json(document.get_value(), 0);
    const bool at_end = document.current_location().error() == simdjson::OUT_OF_BOUNDS;
    return at_end && all.list()->size() == 1 ? std::optional(all.list()->front()) : std::nullopt;
  } catch (const simdjson::simdjson_error&) {
    return std::nullopt;
  }
}

}  // namespace lockstep::jinja

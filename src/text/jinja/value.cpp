#include "value.h"

#include <simdjson.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "lockstep/base/strings.h"

namespace lockstep::jinja {
namespace {

constexpr char kEncodedKey = '\xFF';

// The engine decodes without checking, and makes only valid text itself.
void check_utf8(std::string_view text) {
  if (!sandbox.active() && !simdjson::validate_utf8(text.data(), text.size())) {
    fail("text for a template is not valid UTF-8");
  }
}

}  // namespace

Value::Value(Kind kind, std::shared_ptr<void> data, int depth)
    : Value(kind, depth, 0, std::move(data)) {
  if (depth > kMaxValueDepth && sandbox.active()) {
    fail("a value exceeds the nesting limit of {}", kMaxValueDepth);
  }
}

Value::Value(std::string text) {
  check_utf8(text);
  const std::size_t bytes = text.size();
  *this = make_value(Kind::kString, std::move(text), 0, bytes);
}

Value::Value(List items) {
  int deepest = 0;
  for (const Value& item : items) deepest = std::max(deepest, item.depth_);
  const std::size_t bytes = items.size() * sizeof(Value);
  *this = make_value(Kind::kList, std::move(items), deepest + 1, bytes);
}

Value::Value(Dict entries) {
  int deepest = 0;
  std::size_t bytes = entries.size() * sizeof(Dict::value_type);
  for (const auto& [key, item] : entries) {
    check_utf8(key);
    deepest = std::max(deepest, item.depth_);
    bytes += key.size();
  }
  *this = make_value(Kind::kDict, std::move(entries), deepest + 1, bytes);
}

const Value* Value::find(std::string_view key) const {
  return dict() ? find_entry(*dict(), key) : nullptr;
}

bool Value::truthy() const {
  if (is(*this, kIntegers)) return bits_ != 0;
  if (kind_ == Kind::kFloat) return real() != 0;
  if (string()) return !string()->empty();
  if (dict()) return !dict()->empty();
  if (is(*this, kStoredAsList)) return !as<List>().empty();
  return !is(*this, kinds(Kind::kNone, Kind::kUndefined));
}

std::string_view type_name(const Value& value) {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"None",        "a bool",      "an int",      "a float",    "an int beyond 64 bits",
       "a str",       "Markup",      "a list",      "a dict",     "a tuple",
       "a range",     "dict_keys",   "dict_values", "dict_items", "an undefined value",
       "a namespace", "a generator", "a loop",      "a macro",    "a function"});
  return kNames.at(static_cast<std::size_t>(value.kind()));
}

void fail_type(std::string_view action, const Value& value) {
  if (is(value, Kind::kUndefined) && value.identity()) {
    fail("'{}' is undefined", value.as<std::string>());
  }
  fail("cannot {} {}", action, type_name(value));
}

const std::string& require_string(const Value& value) {
  if (!value.string()) fail_type("take a str from", value);
  return *value.string();
}

std::int64_t require_integer(const Value& value) {
  if (!is(value, kIntegers)) fail_type("take an int from", value);
  return value.integer();
}

const Dict& require_dict(const Value& value) {
  if (!value.dict()) fail_type("take a dict from", value);
  return *value.dict();
}

void require_hashable(const Value& value) {
  const Descent descent;
  if (is(value, kinds(Kind::kList, Kind::kDict, Kind::kKeys, Kind::kItems))) {
    fail_type("hash", value);
  }
  if (is(value, Kind::kTuple)) std::ranges::for_each(value.as<List>(), require_hashable);
}

std::optional<std::string> encode_key(const Value& key) {
  if (key.string()) return *key.string();
  if (key.is_none()) return std::string(1, kEncodedKey);
  if (is(key, kIntegers)) return kEncodedKey + std::to_string(key.integer());
  if (is(key, Kind::kFloat) && key.real() == std::trunc(key.real())) {
    return kEncodedKey + fmt::format("{:.0f}", key.real() + 0.0);
  }
  return std::nullopt;
}

Value decode_key(const std::string& key) {
  if (!key.starts_with(kEncodedKey)) return Value(key);
  const auto number = parse_exact<std::int64_t>(key.substr(1));
  return number ? Value(*number) : Value();
}

const Value* find_entry(const Dict& entries, std::string_view key) {
  const auto found = std::ranges::find(entries, key, &Dict::value_type::first);
  spend_copy((found - entries.begin() + 1) * (key.size() + 32));
  return found == entries.end() ? nullptr : &found->second;
}

const Value* find_entry(const Dict& entries, const Value& key) {
  if (key.string()) return find_entry(entries, *key.string());
  const auto encoded = encode_key(key);
  return encoded ? find_entry(entries, *encoded) : nullptr;
}

void set_entry(Dict& entries, std::string_view key, Value value) {
  if (const Value* existing = find_entry(entries, key)) {
    *const_cast<Value*>(existing) = std::move(value);
  } else {
    // Keys are copied, and this bounds them all before the dict is complete.
    check_size(key.size(), entries.size() + 1);
    entries.emplace_back(key, std::move(value));
  }
}

void set_entry(Dict& entries, const Value& key, Value value) {
  if (!is(key, kinds(Kind::kString, Kind::kInt, Kind::kNone))) {
    fail("{} is not supported as a key", type_name(key));
  }
  set_entry(entries, *encode_key(key), std::move(value));
}

Value dict_view(const Value& dict, Kind kind) {
  List items;
  for (const auto& [key, item] : require_dict(dict)) {
    append(items, kind == Kind::kKeys     ? decode_key(key)
                  : kind == Kind::kValues ? dict.share(item)
                                          : make_tuple({decode_key(key), dict.share(item)}));
  }
  return Value(std::move(items)).with_kind(kind);
}

void set_field(const Value& space, std::string_view name, Value value) {
  auto& [fields, pinned, reservation] = space.state<Namespace>();
  if (!pinned && (value.depth() > 0 || is(value, Kind::kNamespace))) {
    sandbox.pinned->push_back(space);
    pinned = true;
  }
  const std::size_t count = fields.size();
  set_entry(fields, name, std::move(value));
  if (fields.size() > count) reservation->grow(sizeof(Dict::value_type) + name.size());
}

}  // namespace lockstep::jinja

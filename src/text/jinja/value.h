#pragma once

#include "sandbox.h"

// Making values, and telling their types apart.
namespace lockstep::jinja {

using List = Value::List;
using Dict = Value::Dict;

/// A set of kinds.
template <class... Kinds>
constexpr unsigned kinds(Kinds... each) {
  return ((1U << static_cast<unsigned>(each)) | ...);
}
inline constexpr unsigned kIntegers = kinds(Kind::kBool, Kind::kInt);
inline constexpr unsigned kNumbers = kIntegers | kinds(Kind::kFloat);
inline constexpr unsigned kStrings = kinds(Kind::kString, Kind::kMarkup);
inline constexpr unsigned kArrays = kinds(Kind::kList, Kind::kTuple);
inline constexpr unsigned kIndexed = kArrays | kinds(Kind::kRange);
inline constexpr unsigned kViews = kinds(Kind::kKeys, Kind::kValues, Kind::kItems);
inline constexpr unsigned kStoredAsList = kIndexed | kViews;
inline constexpr unsigned kIterables =
    kStrings | kStoredAsList | kinds(Kind::kDict, Kind::kUndefined, Kind::kGenerator);

inline bool is(const Value& value, unsigned set) { return (kinds(value.kind()) & set) != 0; }
inline bool is(const Value& value, Kind kind) { return value.kind() == kind; }

/// A value that owns `object`, which holds that many bytes elsewhere.
template <class T>
Value make_value(Kind kind, T object, int depth = 0, std::size_t bytes = 0) {
  struct Box {
    Box(T&& moved, std::size_t size) : content(std::move(moved)), reservation(size) {}
    T content;
    Reservation reservation;
  };
  check_size(bytes);
  spend_copy(bytes);
  auto box = std::make_shared<Box>(std::move(object), sizeof(Box) + bytes);
  void* content = &box->content;
  return {kind, std::shared_ptr<void>(std::move(box), content), depth};
}

inline Value make_int(std::size_t count) { return Value(static_cast<std::int64_t>(count)); }
inline Value make_tuple(List items) { return Value(std::move(items)).with_kind(Kind::kTuple); }
/// Markup stays Markup through most of what is done to a string.
inline Value text_like(const Value& source, std::string text) {
  return Value(std::move(text))
      .with_kind(is(source, Kind::kMarkup) ? Kind::kMarkup : Kind::kString);
}
/// A `name` that is a string goes into error messages.
inline Value undefined(const Value& name = {}) {
  return (name.string() ? name : Value()).with_kind(Kind::kUndefined);
}

std::string_view type_name(const Value& value);
/// Fails with "cannot ACTION TYPE", or with the name of an undefined value.
[[noreturn]] void fail_type(std::string_view action, const Value& value);
const std::string& require_string(const Value& value);
std::int64_t require_integer(const Value& value);
const Dict& require_dict(const Value& value);
void require_hashable(const Value& value);

// A dict's keys are strings, so an int or None is stored behind a byte that UTF-8 never has.
/// Empty for a value that equals no key.
std::optional<std::string> encode_key(const Value& key);
Value decode_key(const std::string& key);
const Value* find_entry(const Dict& entries, std::string_view key);
const Value* find_entry(const Dict& entries, const Value& key);
void set_entry(Dict& entries, std::string_view key, Value value);
void set_entry(Dict& entries, const Value& key, Value value);
/// The result of keys(), values() or items().
Value dict_view(const Value& dict, Kind kind);

struct Namespace {
  Dict fields;
  bool pinned = false;
  std::unique_ptr<Reservation> reservation = std::make_unique<Reservation>(0);
};
void set_field(const Value& space, std::string_view name, Value value);

}  // namespace lockstep::jinja

#pragma once

#include <span>

#include "value.h"

// Filters, tests, methods and global functions.
namespace lockstep::jinja {

struct Arguments {
  List values;
  Dict keywords;
  /// A bit for each value that only holds the place of a parameter that was left out.
  unsigned gaps = 0;

  [[nodiscard]] bool has(std::size_t i) const { return i < values.size() && (gaps >> i & 1U) == 0; }
  /// None if it was left out.
  const Value& operator[](std::size_t i) const;
  [[nodiscard]] bool flag(std::size_t i) const { return (*this)[i].truthy(); }
  [[nodiscard]] std::int64_t integer(std::size_t i, std::int64_t usual) const {
    return has(i) ? require_integer(values[i]) : usual;
  }
  [[nodiscard]] std::string_view text(std::size_t i, std::string_view usual = {}) const {
    return has(i) ? require_string(values[i]) : usual;
  }
};

class Builtin {
 public:
  /// `self` is the object of a method, or the subject of a filter or a test.
  using Function = Value (*)(const Value& self, const Arguments& arguments);

  /// In a signature such as "replace old new count?", a `?` marks an optional parameter, `_` is
  /// one that has no keyword, and a lone `*` takes any arguments. Without a function, it is
  /// something that Python or Jinja has and the engine refuses.
  Builtin(std::string_view signature, Function function);

  [[nodiscard]] std::string_view name() const { return name_; }
  [[nodiscard]] bool supported() const { return function_ != nullptr; }
  Value operator()(const Value& self, Arguments arguments) const;

 private:
  std::string_view name_;
  std::vector<std::string_view> parameters_;
  std::size_t required_ = 0;
  bool variadic_ = false;
  Function function_;
};
using Builtins = std::vector<Builtin>;

/// What a value of Kind::kFunction holds.
struct BoundFunction {
  const Builtin* builtin;
  Value self;
};

/// The words of a text with single spaces.
std::vector<std::string_view> words(std::string_view text);

const Builtins& scalar_filters();
const Builtins& sequence_filters();
const Builtins& builtin_tests();
const Builtins& global_functions();
const Builtins& string_methods();

// Null for an unknown name.
const Builtin* find_builtin(const Builtins& table, std::string_view name);
const Builtin* find_filter(std::string_view name);

/// An attribute of some of Python's types.
struct Member {
  enum class Role { kMethod, kProperty, kMutator };  // The sandbox hides mutators.
  unsigned owners;
  Role role;
  Builtin builtin;
};
/// Those of that name, whatever their owners.
std::span<const Member> find_members(std::string_view name);

}  // namespace lockstep::jinja

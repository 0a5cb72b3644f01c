#pragma once

// Ways to state a released declaration that still hold after members, overloads and default
// arguments are added. Each header's pins come right after its #include and before those of the
// headers that build on it, so a declaration that moves up a layer is missed at once.

#include <cstddef>
#include <initializer_list>
#include <type_traits>
#include <utility>

#include "../support/common.h"

// GCC and clang give the offsets of any struct without virtual bases.
#pragma GCC diagnostic ignored "-Winvalid-offsetof"

namespace compat {

template <class Signature>
struct Callable;

template <class Result, class... Arguments>
struct Callable<Result(Arguments...)> {
  template <class Call>
  static void call(Arguments&&... arguments) {
    static_assert(std::is_same_v<decltype(Call{}(std::declval<Arguments>()...)), Result>,
                  "the result has another type");
    static_cast<void>(Call{}(static_cast<Arguments&&>(arguments)...));
  }

  /// The call is compiled and linked, but never made.
  template <class Call>
  static void pin(Call /*call*/) {
    [[maybe_unused]] auto* volatile linked = &call<Call>;
  }
};

template <class Released, class Actual>
struct Member {
  static_assert(std::is_same_v<Released, Actual>, "the member has another type");
  std::size_t offset;
};

template <class T>
struct Exactly {
  template <class U>
    requires std::is_same_v<T, U>
  operator U() const;
};

/// Whether a braced list of these members initializes them and no others. The offsets show their
/// order, and the list shows a new member that hides in the padding between two.
template <class Struct, class... Types>
constexpr bool starts_with(Member<Types, Types>... members) {
  std::size_t end = 0;
  bool adjacent = true;
  ((adjacent = adjacent && members.offset >= end && members.offset < end + alignof(Types),
    end = members.offset + sizeof(Types)),
   ...);
  return adjacent && std::is_aggregate_v<Struct> && requires { Struct{Exactly<Types>{}...}; };
}

template <class... Enum>
constexpr bool count_from_zero(Enum... enumerators) {
  int next = 0;
  return ((static_cast<int>(enumerators) == next++) && ...);
}

template <class... Types>
inline constexpr bool kCopyable = (std::is_copy_constructible_v<Types> && ...);
template <class... Types>
inline constexpr bool kMovable = (std::is_move_constructible_v<Types> && ...);

inline void expect_all(std::initializer_list<bool> conditions, const char* text) {
  int number = 0;
  for (const bool holds : conditions) {
    ++number;
    EXPECT_TRUE(holds) << "condition " << number << " of " << text;
  }
}

}  // namespace compat

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and types.
#define FUNCTION(name, ...)             \
  ::compat::Callable<__VA_ARGS__>::pin( \
      [](auto&&... a) -> decltype(auto) { return name(static_cast<decltype(a)>(a)...); })

/// The signature's first argument is the object.
#define METHOD(name, ...)                                                                \
  ::compat::Callable<__VA_ARGS__>::pin([](auto& object, auto&&... a) -> decltype(auto) { \
    return object.name(static_cast<decltype(a)>(a)...);                                  \
  })

#define CONSTRUCTOR(Type, ...) FUNCTION(Type, Type(__VA_ARGS__))

#define MEMBER(name, ...) \
  ::compat::Member<__VA_ARGS__, decltype(Pinned::name)> { offsetof(Pinned, name) }

#define AGGREGATE(Type, ...)                                   \
  {                                                            \
    using Pinned = Type;                                       \
    static_assert(::compat::starts_with<Pinned>(__VA_ARGS__)); \
  }

/// Conditions on `it`, a `Type{}`.
#define DEFAULTS(Type, ...)                                       \
  {                                                               \
    const Type it{};                                              \
    ::compat::expect_all({__VA_ARGS__}, #Type ": " #__VA_ARGS__); \
  }

#define TYPE_OF(name, ...) static_assert(std::is_same_v<decltype(name), __VA_ARGS__>)
#define ALIAS(name, ...) static_assert(std::is_same_v<name, __VA_ARGS__>)
// NOLINTEND(bugprone-macro-parentheses)

#pragma once

#include <limits>

#include "lockstep/text/detail/jinja.h"

// The limits of a render, and how the engine fails.
namespace lockstep::jinja {

// These bound the recursion, and so the stack.
inline constexpr int kMaxSyntaxDepth = 100;
inline constexpr int kMaxValueDepth = 200;
inline constexpr int kMaxCallDepth = 1000;  // Each enclosing block and expression counts.

/// Template adds its name and the line.
struct Failure : InputError {
  using InputError::InputError;
  bool raised = false;
};

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(fmt::format_string<Parts...> format,
                                                 Parts&&... parts) {
  throw Failure(format, std::forward<Parts>(parts)...);
}

/// The state of the render on this thread. Outside of one, nothing is limited.
struct Sandbox {
  Limits limits{std::numeric_limits<std::int64_t>::max(), std::numeric_limits<std::size_t>::max(),
                std::numeric_limits<std::size_t>::max()};
  std::int64_t steps = 0;
  std::size_t memory = 0;
  int depth = 0;
  int line = 1;
  const std::tm* now = nullptr;
  /// The namespaces that could be part of a reference cycle. The render empties them at its end.
  Value::List* pinned = nullptr;

  [[nodiscard]] bool active() const { return now != nullptr; }
};
inline constinit thread_local Sandbox sandbox;

inline void spend(std::size_t steps) {
  sandbox.steps += static_cast<std::int64_t>(steps);
  if (sandbox.steps > sandbox.limits.steps) {
    fail("the template exceeds the limit of {} steps", sandbox.limits.steps);
  }
}
/// For bytes that are looked at one by one.
inline void spend_scan(std::size_t bytes) { spend(1 + bytes / 8); }
/// For bytes that are copied or compared in bulk.
inline void spend_copy(std::size_t bytes) { spend(1 + bytes / 256); }

/// Call it before making a value of `count` times `bytes`.
inline void check_size(std::size_t bytes, std::size_t count = 1) {
  if (__builtin_mul_overflow(bytes, count, &bytes) || bytes > sandbox.limits.value_bytes) {
    fail("a value or the output exceeds the size limit of {} bytes", sandbox.limits.value_bytes);
  }
}

inline void append(std::string& text, std::string_view more) {
  check_size(text.size() + more.size());
  spend_copy(more.size());
  text += more;
}

inline void append(Value::List& items, Value item) {
  check_size(sizeof(Value), items.size() + 1);
  spend(1);
  items.push_back(std::move(item));
}

/// Counts memory against the limit for as long as it lives.
class Reservation {
 public:
  explicit Reservation(std::size_t bytes) { grow(bytes); }
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;
  ~Reservation() { sandbox.memory -= bytes_; }

  void grow(std::size_t bytes) {
    if (!sandbox.active()) return;
    if (sandbox.memory + bytes > sandbox.limits.memory_bytes) {
      fail("the template exceeds the memory limit of {} bytes", sandbox.limits.memory_bytes);
    }
    sandbox.memory += bytes;
    bytes_ += bytes;
  }

 private:
  std::size_t bytes_ = 0;
};

/// One step, and one level of recursion for as long as it lives.
class Descent {
 public:
  Descent() {
    spend(1);
    if (sandbox.depth == kMaxCallDepth) {
      fail("the template exceeds the call depth limit of {}", kMaxCallDepth);
    }
    ++sandbox.depth;
  }
  Descent(const Descent&) = delete;
  Descent& operator=(const Descent&) = delete;
  ~Descent() { --sandbox.depth; }
};

}  // namespace lockstep::jinja

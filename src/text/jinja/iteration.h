#pragma once

#include <functional>

#include "value.h"

namespace lockstep::jinja {

/// Python's len().
std::size_t length(const Value& value);

/// Python's iter().
class Cursor {
 public:
  explicit Cursor(Value iterable);
  /// False at the end.
  bool next(Value& item);
  [[nodiscard]] const Value& source() const { return source_; }

 private:
  Value source_;
  std::size_t position_ = 0;
};

/// Python's list().
Value collect(const Value& iterable);

/// A generator: it is lazy, runs once, has no length and is always true. `step` may replace each
/// item, and drops it by returning false. `captured` holds the values that `step` keeps alive.
Value generate(const Value& iterable, std::function<bool(Value&)> step = {},
               const Value& captured = {});

/// The `loop` variable. As in Jinja, it reads ahead only when asked, which a loop's filter can see.
class Loop {
 public:
  explicit Loop(Value iterable) : cursor_(std::move(iterable)) {}

  bool advance();
  /// Releases the items, since a loop's filter must not run after the loop.
  void finish();
  std::int64_t size();
  [[nodiscard]] std::int64_t index() const { return index_; }
  [[nodiscard]] const Value& previous() const { return previous_; }
  [[nodiscard]] const Value& current() const { return current_; }
  /// Null at the last item.
  const Value* peek();
  bool changed(const Value& value);
  static Loop& of(const Value& value);

 private:
  Cursor cursor_;
  std::int64_t index_ = -1;
  std::optional<std::int64_t> size_;
  Value previous_, current_ = undefined(), last_seen_;
  std::optional<Value> next_;
  bool finished_ = false;
};

}  // namespace lockstep::jinja

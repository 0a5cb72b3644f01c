#include "iteration.h"

#include "operators.h"
#include "str.h"

namespace lockstep::jinja {
namespace {

struct Generator {
  Cursor cursor;
  std::function<bool(Value&)> step;
  bool running = false;

  bool next(Value& item) {
    const Descent descent;
    if (std::exchange(running, true)) fail("the generator is already running");
    bool found = false;
    while (!found && cursor.next(item)) found = !step || step(item);
    running = false;
    return found;
  }
};

}  // namespace

std::size_t length(const Value& value) {
  if (value.string()) return count_characters(*value.string());
  if (value.dict()) return value.dict()->size();
  if (is(value, kStoredAsList)) return value.as<List>().size();
  if (is(value, Kind::kLoop)) return Loop::of(value).size();
  if (!is(value, Kind::kUndefined)) fail_type("take the length of", value);
  return 0;
}

Cursor::Cursor(Value iterable) : source_(std::move(iterable)) {
  if (!is(source_, kIterables)) fail_type("iterate over", source_);
}

bool Cursor::next(Value& item) {
  spend(1);
  if (is(source_, kStoredAsList)) {
    if (position_ == source_.as<List>().size()) return false;
    item = source_.share(source_.as<List>()[position_++]);
  } else if (const Dict* entries = source_.dict()) {
    if (position_ == entries->size()) return false;
    item = decode_key((*entries)[position_++].first);
  } else if (const std::string* string = source_.string()) {
    if (position_ == string->size()) return false;
    item = Value(string->substr(position_, text::character_size((*string)[position_])));
    position_ += item.string()->size();
  } else {
    return is(source_, Kind::kGenerator) && source_.state<Generator>().next(item);
  }
  return true;
}

Value collect(const Value& iterable) {
  if (is(iterable, kStoredAsList)) return iterable.with_kind(Kind::kList);
  List items;
  Reservation reservation(0);  // A generator may collect in its turn.
  Cursor cursor(iterable);
  for (Value item; cursor.next(item);) {
    reservation.grow(sizeof(Value));
    append(items, item);
  }
  return Value(std::move(items));
}

Value generate(const Value& iterable, std::function<bool(Value&)> step, const Value& captured) {
  return make_value(Kind::kGenerator, Generator{Cursor(iterable), std::move(step)},
                    std::max(iterable.depth(), captured.depth()) + 1);
}

Loop& Loop::of(const Value& value) {
  auto& loop = value.state<Loop>();
  if (loop.finished_) fail("using a loop after its end is not supported");
  return loop;
}

bool Loop::advance() {
  if (!peek()) return false;
  previous_ = std::exchange(current_, *std::exchange(next_, std::nullopt));
  ++index_;
  return true;
}

void Loop::finish() {
  *this = Loop(undefined());
  finished_ = true;
}

const Value* Loop::peek() {
  if (Value item; !next_ && cursor_.next(item)) next_ = std::move(item);
  return next_ ? &*next_ : nullptr;
}

std::int64_t Loop::size() {
  if (!size_) {
    std::int64_t consumed = 0;
    if (is(cursor_.source(), Kind::kGenerator)) {
      cursor_ = Cursor(collect(cursor_.source()));
      consumed = index_ + (next_ ? 2 : 1);
    }
    size_ = consumed + static_cast<std::int64_t>(length(cursor_.source()));
  }
  return *size_;
}

bool Loop::changed(const Value& value) {
  // The value could refer to this loop, and a namespace's cycles are broken in the end.
  if (last_seen_.is_none()) last_seen_ = make_value(Kind::kNamespace, Namespace());
  const Value* last = find_entry(last_seen_.as<Namespace>().fields, "value");
  if (last && equal(*last, value)) return false;
  set_field(last_seen_, "value", value);
  return true;
}

}  // namespace lockstep::jinja

// The filters that go through their subject's items.

#include "access.h"
#include "iteration.h"
#include "lockstep/base/strings.h"
#include "operators.h"
#include "printing.h"
#include "str.h"

namespace lockstep::jinja {
namespace {

/// The keys in an `attribute` argument such as "function.name" or "0".
Value attribute_path(const Value& attribute) {
  if (!attribute.string()) return Value(attribute.is_none() ? List() : List{attribute});
  List keys = split(*attribute.string(), Value("."), -1, Side::kLeft);
  for (Value& key : keys) {
    const auto index = parse_exact<std::int64_t>(*key.string());
    if (index && is_digit(key.string()->front())) key = Value(*index);
  }
  return Value(std::move(keys));
}

Value follow(Value item, const Value& path, const Value& fallback = {}) {
  for (const Value& key : *path.list()) {
    spend(1);
    item = get_item(item, key);
    if (is(item, Kind::kUndefined) && !fallback.is_none()) item = fallback;
  }
  return item;
}

Value sort_key(const Value& item, const Value& path, bool case_sensitive) {
  Value key = follow(item, path);
  if (key.string() && !case_sensitive) key = Value(to_lower(*key.string()));
  return key;
}

template <class Key>
Value sorted_by(const Value& iterable, bool reverse, Key key) {
  const Value items = collect(iterable);
  std::vector<std::pair<Value, Value>> keyed;
  const Reservation reservation(2 * sizeof(Value) * length(items));
  for (const Value& item : *items.list()) keyed.emplace_back(key(item), item);
  std::ranges::stable_sort(keyed, [&](const auto& a, const auto& b) {
    return reverse ? sorts_before(b.first, a.first) : sorts_before(a.first, b.first);
  });
  List out;
  for (auto& pair : keyed) append(out, std::move(pair.second));
  return Value(std::move(out));
}

Value sort_filter(const Value& self, const Arguments& a) {
  List each = a[2].string() ? split(*a[2].string(), Value(","), -1, Side::kLeft) : List{a[2]};
  std::ranges::transform(each, each.begin(), attribute_path);
  const Value paths(std::move(each));
  return sorted_by(self, a.flag(0), [&](const Value& item) {
    List keys;
    for (const Value& path : *paths.list()) append(keys, sort_key(item, path, a.flag(1)));
    return Value(std::move(keys));
  });
}

Value dictsort_filter(const Value& self, const Arguments& a) {
  const std::string_view by = a.text(1, "key");
  if (by != "key" && by != "value") fail("dictsort sorts by 'key' or 'value'");
  const Value path = attribute_path(make_int(by == "key" ? 0 : 1));
  return sorted_by(dict_view(self, Kind::kItems), a.flag(2),
                   [&](const Value& item) { return sort_key(item, path, a.flag(0)); });
}

template <bool largest>
Value extreme_filter(const Value& self, const Arguments& a) {
  const Value path = attribute_path(a[1]);
  Value best = undefined();
  std::optional<Value> best_key;
  Cursor cursor(self);
  for (Value item; cursor.next(item);) {
    const Value key = sort_key(item, path, a.flag(0));
    if (best_key && !(largest ? sorts_before(*best_key, key) : sorts_before(key, *best_key)))
      continue;
    best = item;
    best_key = key;
  }
  return best;
}

Value unique_filter(const Value& self, const Arguments& a) {
  const Value path = attribute_path(a[1]), items = collect(self);
  List kept, seen;
  const Reservation reservation(2 * sizeof(Value) * length(items));
  for (const Value& item : *items.list()) {
    const Value key = sort_key(item, path, a.flag(0));
    require_hashable(key);
    if (std::ranges::any_of(seen, [&](const Value& other) { return equal(key, other); })) continue;
    append(seen, key);
    append(kept, item);
  }
  return generate(Value(std::move(kept)));
}

/// A filter or a test that an argument names, with the arguments after that one.
class NamedCall {
 public:
  NamedCall(const Builtin* builtin, const Arguments& a, std::ptrdiff_t place)
      : builtin_(builtin),
        rest_(List{a[place], Value(List(a.values.begin() + place + 1, a.values.end())),
                   Value(a.keywords)}) {
    spend(16);  // The search for the name.
  }

  Value operator()(const Value& item) const {
    const List& rest = *rest_.list();
    if (!builtin_) fail("there is no filter or test named '{}'", *rest[0].string());
    const Descent descent;
    spend(length(rest[1]));
    for (const auto& entry : *rest[2].dict()) spend_copy(entry.first.size());
    return (*builtin_)(item, {*rest[1].list(), *rest[2].dict()});
  }
  [[nodiscard]] const Value& captured() const { return rest_; }

 private:
  const Builtin* builtin_;
  Value rest_;
};

/// The lazy filters take anything false for an empty list.
Value or_empty(const Value& value) { return value.truthy() ? value : undefined(); }

Value map_filter(const Value& self, const Arguments& a) {
  if (!a.values.empty()) {
    const NamedCall filter(find_filter(a.text(0)), a, 0);
    return generate(
        or_empty(self), [filter](Value& item) { return item = filter(item), true; },
        filter.captured());
  }
  const Value* attribute = find_entry(a.keywords, "attribute");
  const Value* given = find_entry(a.keywords, "default");
  if (!attribute || a.keywords.size() != (given ? 2U : 1U))
    fail("map needs a filter or an attribute");
  const Value path = attribute_path(*attribute), fallback = given ? *given : Value();
  return generate(
      or_empty(self), [=](Value& item) { return item = follow(item, path, fallback), true; },
      Value(List{path, fallback}));
}

template <bool wanted, bool by_attribute>
Value select_filter(const Value& self, const Arguments& a) {
  constexpr int kTest = by_attribute ? 1 : 0;
  if (by_attribute && !a.has(0)) fail("the name of the attribute is missing");
  const Value path = attribute_path(by_attribute ? a[0] : Value());
  std::optional<NamedCall> test;
  if (a.has(kTest)) test.emplace(find_builtin(builtin_tests(), a.text(kTest)), a, kTest);
  const auto step = [=](const Value& item) {
    const Value subject = follow(item, path);
    return (test ? (*test)(subject) : subject).truthy() == wanted;
  };
  return generate(or_empty(self), step, test ? Value(List{path, test->captured()}) : path);
}

/// The items, or the attribute of each.
Value pluck(const Value& iterable, const Value& attribute) {
  if (attribute.is_none()) return collect(iterable);
  const Value path = attribute_path(attribute);
  return collect(generate(iterable, [&](Value& item) { return item = follow(item, path), true; }));
}

Value join_filter(const Value& self, const Arguments& a) {
  const Value items = pluck(self, a[1]), separator = a.has(0) ? to_str(a[0]) : undefined();
  std::string out;
  for (const Value& item : *items.list()) {
    if (&item != items.list()->data()) append_str(out, separator);
    spend(1);
    append_str(out, item);
  }
  return Value(std::move(out));
}

Value sum_filter(const Value& self, const Arguments& a) {
  const Value items = pluck(self, a[0]);
  Value total = a.has(1) ? a[1] : make_int(0);
  if (total.string()) fail_type("sum", total);
  for (const Value& item : *items.list()) {
    spend(1);
    total = add(total, item);
    // How Python rounds such a sum depends on its version.
    if (is(total, Kind::kFloat)) fail("the sum of floats is not supported");
  }
  return total;
}

Value first_filter(const Value& self, const Arguments& /*none*/) {
  Value item;
  return Cursor(self).next(item) ? item : undefined();
}

Value last_filter(const Value& self, const Arguments& /*none*/) {
  if (is(self, Kind::kGenerator)) fail_type("take the last item of", self);
  return get_item(self.string() ? self : collect(self), Value(std::int64_t{-1}));
}

Value reverse_filter(const Value& self, const Arguments& /*none*/) {
  Value reversed = get_slice(self.string() ? self : collect(self), {}, {}, Value(std::int64_t{-1}));
  if (is(self, kStrings | kinds(Kind::kGenerator))) return reversed;
  return generate(reversed);
}

Value batch_filter(const Value& self, const Arguments& a) {
  const Value items = collect(self);
  const std::int64_t size = a.integer(0, 0);
  if (size < 1) fail("batch needs a size of at least 1");
  List batches, batch;
  for (const Value& item : *items.list()) {
    if (std::ssize(batch) == size) append(batches, Value(std::exchange(batch, {})));
    append(batch, item);
  }
  while (!batch.empty() && !a[1].is_none() && std::ssize(batch) < size) append(batch, a[1]);
  if (!batch.empty()) append(batches, Value(std::move(batch)));
  return generate(Value(std::move(batches)));
}

}  // namespace

const Builtins& sequence_filters() {
  static const Builtins table = {
      {"length", [](auto& self, auto&) { return make_int(length(self)); }},
      {"count", [](auto& self, auto&) { return make_int(length(self)); }},
      {"list", [](auto& self, auto&) { return collect(self); }},
      {"items",
       [](auto& self, auto&) {
         return generate(is(self, Kind::kUndefined) ? self : dict_view(self, Kind::kItems));
       }},
      {"first", first_filter},
      {"last", last_filter},
      {"reverse", reverse_filter},
      {"join d? attribute?", join_filter},
      {"sum attribute? start?", sum_filter},
      {"batch linecount fill_with?", batch_filter},
      {"map *", map_filter},
      {"select *", select_filter<true, false>},
      {"reject *", select_filter<false, false>},
      {"selectattr *", select_filter<true, true>},
      {"rejectattr *", select_filter<false, true>},
      {"sort reverse? case_sensitive? attribute?", sort_filter},
      {"dictsort case_sensitive? by? reverse?", dictsort_filter},
      {"unique case_sensitive? attribute?", unique_filter},
      {"min case_sensitive? attribute?", extreme_filter<false>},
      {"max case_sensitive? attribute?", extreme_filter<true>},
      {"groupby", nullptr},
      {"random", nullptr},
      {"slice", nullptr},
  };
  return table;
}

}  // namespace lockstep::jinja

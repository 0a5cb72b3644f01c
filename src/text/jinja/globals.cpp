// The functions that every template can call.

#include <array>
#include <clocale>

#include "builtins.h"
#include "iteration.h"
#include "printing.h"
#include "str.h"

namespace lockstep::jinja {
namespace {

Value range_function(const Value& /*none*/, const Arguments& a) {
  constexpr std::size_t kLongest = 100'000;  // As in Jinja's sandbox.
  const std::int64_t stop = a.integer(a.has(1) ? 1 : 0, 0), step = a.integer(2, 1);
  if (step == 0) fail("the step of a range cannot be zero");
  List items;
  for (std::int64_t i = a.has(1) ? a.integer(0, 0) : 0; step > 0 ? i < stop : i > stop;) {
    if (items.size() == kLongest) fail("a range exceeds the limit of {} items", kLongest);
    append(items, Value(i));
    if (__builtin_add_overflow(i, step, &i)) break;
  }
  return Value(std::move(items)).with_kind(Kind::kRange);
}

Dict entries_of(const Arguments& a) {
  if (a.values.size() > 1) fail("dict and namespace take at most one positional argument");
  if (!a.has(0)) return a.keywords;
  if (is(a[0], Kind::kUndefined)) fail_type("make a dict of", a[0]);
  const Value items = collect(a[0].dict() ? dict_view(a[0], Kind::kItems) : a[0]);
  Dict entries;
  Reservation reservation(0);  // Collecting a pair may run any code.
  for (const Value& item : *items.list()) {
    const Value pair = collect(item);
    if (length(pair) != 2) fail("a dict is made of pairs");
    set_entry(entries, pair.list()->front(), pair.list()->back());
    reservation.grow(sizeof(Dict::value_type) + entries.back().first.size());
  }
  for (const auto& [key, value] : a.keywords) set_entry(entries, key, value);
  return entries;
}

Value namespace_function(const Value& /*none*/, const Arguments& a) {
  Value space = make_value(Kind::kNamespace, Namespace());
  for (auto& [name, value] : entries_of(a)) set_field(space, name, std::move(value));
  return space;
}

Value raise_function(const Value& /*none*/, const Arguments& a) {
  Failure failure("{}", *to_str(a[0]).string());
  failure.raised = true;
  throw Failure(failure);
}

Value strftime_function(const Value& /*none*/, const Arguments& a) {
  // Not %s, which reads the time zone, nor %f, which `now` lacks.
  constexpr std::string_view kDirectives = "aAbBcCdDeFgGhHIjklmMnpPrRStTuUVwWxXyY%";
  static const auto locale = newlocale(LC_ALL_MASK, "C", nullptr);
  std::string_view rest = a.text(0);
  spend(rest.size());
  std::string out;
  for (std::size_t at = 0; (at = rest.find('%')) != kNotFound;) {
    append(out, rest.substr(0, at));
    const bool flagged = rest.substr(at + 1, 1).find_first_of("-_0^") == 0;
    const std::string directive(rest.substr(at, flagged ? 3 : 2));
    rest.remove_prefix(at + directive.size());
    if (directive == "%z" || directive == "%Z") continue;  // datetime.now() has no zone.
    if (directive.size() == 1 || kDirectives.find(directive.back()) == kNotFound) {
      fail("strftime_now does not support '{}'", text::repair_utf8(directive));
    }
    std::array<char, 64> field{};
    append(out, {field.data(),
                 strftime_l(field.data(), field.size(), directive.c_str(), sandbox.now, locale)});
  }
  append(out, rest);
  return Value(std::move(out));
}

}  // namespace

const Builtins& global_functions() {
  static const Builtins table = {
      {"range _ _? _?", range_function},
      {"dict *", [](auto&, auto& a) { return Value(entries_of(a)); }},
      {"namespace *", namespace_function},
      {"raise_exception message", raise_function},
      {"strftime_now format", strftime_function},
      {"cycler", nullptr},
      {"joiner", nullptr},
      {"lipsum", nullptr},
  };
  return table;
}

}  // namespace lockstep::jinja

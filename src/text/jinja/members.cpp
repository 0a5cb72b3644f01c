// The attributes of each type. Those that the engine refuses are listed too, because they are
// defined in Python, and `a.b` finds them before a dict's key.

#include <algorithm>
#include <unordered_map>

#include "builtins.h"
#include "iteration.h"
#include "operators.h"

namespace lockstep::jinja {
namespace {

const Builtins& dict_methods() {
  static const Builtins table = {
      {"get _ _?",
       [](auto& self, auto& a) {
         require_hashable(a[0]);
         const Value* item = find_entry(*self.dict(), a[0]);
         return item ? self.share(*item) : a[1];
       }},
      {"keys", [](auto& self, auto&) { return dict_view(self, Kind::kKeys); }},
      {"values", [](auto& self, auto&) { return dict_view(self, Kind::kValues); }},
      {"items", [](auto& self, auto&) { return dict_view(self, Kind::kItems); }},
  };
  return table;
}

const Builtins& list_methods() {
  static const Builtins table = {
      {"count _",
       [](const Value& self, const Arguments& a) {
         const auto matches = [&](const Value& item) { return equal(item, a[0]); };
         return make_int(std::ranges::count_if(self.as<List>(), matches));
       }},
      {"index _",
       [](const Value& self, const Arguments& a) {
         for (std::size_t i = 0; i < length(self); ++i) {
           if (equal(self.as<List>()[i], a[0])) return make_int(i);
         }
         fail("the item is not in the list");
       }},
  };
  return table;
}

const Builtins& loop_fields() {
  static const Builtins table = {
      {"index0", [](auto& self, auto&) { return Value(Loop::of(self).index()); }},
      {"index", [](auto& self, auto&) { return Value(Loop::of(self).index() + 1); }},
      {"revindex",
       [](auto& self, auto&) { return Value(Loop::of(self).size() - Loop::of(self).index()); }},
      {"revindex0",
       [](auto& self, auto&) { return Value(Loop::of(self).size() - Loop::of(self).index() - 1); }},
      {"length", [](auto& self, auto&) { return Value(Loop::of(self).size()); }},
      {"first", [](auto& self, auto&) { return Value(Loop::of(self).index() == 0); }},
      {"last", [](auto& self, auto&) { return Value(Loop::of(self).peek() == nullptr); }},
      {"previtem", [](auto& self, auto&) { return Loop::of(self).previous(); }},
      {"nextitem",
       [](auto& self, auto&) {
         const Value* next = Loop::of(self).peek();
         return next ? *next : undefined();
       }},
      {"depth", [](auto&, auto&) { return make_int(1); }},
      {"depth0", [](auto&, auto&) { return make_int(0); }},
  };
  return table;
}

const Builtins& loop_methods() {
  static const Builtins table = {
      {"cycle *",
       [](auto& self, auto& a) {
         if (a.values.empty() || !a.keywords.empty()) fail("loop.cycle needs items");
         return a[Loop::of(self).index() % a.values.size()];
       }},
      {"changed *",
       [](auto& self, auto& a) {
         if (!a.keywords.empty()) fail("loop.changed takes no keywords");
         return Value(Loop::of(self).changed(Value(a.values)));
       }},
  };
  return table;
}

auto all_members() {
  using enum Member::Role;
  std::unordered_map<std::string_view, std::vector<Member>> members;
  const auto define = [&](unsigned owners, Member::Role role, const Builtins& table) {
    for (const Builtin& each : table) members[each.name()].push_back({owners, role, each});
  };
  const auto refuse = [&](unsigned owners, Member::Role role, std::string_view names) {
    for (const std::string_view name : words(names)) define(owners, role, {{name, nullptr}});
  };
  define(kinds(Kind::kString), kMethod, string_methods());
  for (const Builtin& method : string_methods()) {
    // Markup's other methods escape some arguments, differently in each version of MarkupSafe.
    const bool same = method.name().ends_with("with") || method.name().starts_with("is");
    define(kinds(Kind::kMarkup), kMethod, {same ? method : Builtin(method.name(), nullptr)});
  }
  define(kinds(Kind::kDict), kMethod, dict_methods());
  define(kIndexed, kMethod, list_methods());
  define(kinds(Kind::kDict, Kind::kList), kMethod,
         {{"copy", [](auto& self, auto&) { return self; }}});
  define(kinds(Kind::kLoop), kProperty, loop_fields());
  define(kinds(Kind::kLoop), kMethod, loop_methods());
  refuse(kinds(Kind::kDict), kMutator, "clear pop popitem setdefault update");
  refuse(kinds(Kind::kList), kMutator, "append clear extend insert pop remove reverse sort");
  refuse(kinds(Kind::kDict), kMethod, "fromkeys");
  refuse(kStrings, kMethod,
         "casefold encode expandtabs format_map isidentifier isprintable istitle maketrans "
         "swapcase translate");
  refuse(kinds(Kind::kMarkup), kMethod, "escape striptags unescape");
  refuse(kNumbers | kinds(Kind::kBigInt), kProperty,
         "as_integer_ratio bit_count bit_length conjugate denominator from_bytes fromhex hex imag "
         "is_integer numerator real to_bytes");
  refuse(kinds(Kind::kRange), kProperty, "start step stop");
  refuse(kViews, kProperty, "isdisjoint mapping");
  refuse(kinds(Kind::kGenerator), kProperty,
         "close gi_running gi_suspended gi_yieldfrom send throw");
  return members;
}

}  // namespace

std::span<const Member> find_members(std::string_view name) {
  static const auto members = all_members();
  spend_scan(name.size());
  const auto found = members.find(name);
  return found == members.end() ? std::span<const Member>() : found->second;
}

}  // namespace lockstep::jinja

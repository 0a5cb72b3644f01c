// What can follow `is`.

#include "builtins.h"
#include "operators.h"
#include "printing.h"
#include "str.h"

namespace lockstep::jinja {
namespace {

template <unsigned set>
Value kind_test(const Value& self, const Arguments& /*none*/) {
  return Value(is(self, set));
}

template <bool wanted>
Value equality_test(const Value& self, const Arguments& a) {
  return Value(equal(self, a[0]) == wanted);
}

template <bool (*holds)(std::partial_ordering)>
Value order_test(const Value& self, const Arguments& a) {
  return Value(holds(compare(self, a[0])));
}
bool below(std::partial_ordering order) { return std::is_lt(order); }
bool at_most(std::partial_ordering order) { return std::is_lteq(order); }
bool above(std::partial_ordering order) { return std::is_gt(order); }
bool at_least(std::partial_ordering order) { return std::is_gteq(order); }

Value leaves(const Value& self, const Value& divisor, std::size_t remainder) {
  return Value(equal(modulo(self, divisor), make_int(remainder)));
}

Value sameas_test(const Value& self, const Arguments& a) {
  if (self.kind() != a[0].kind()) return Value(false);
  // For the other types, the answer depends on which objects Python happens to share.
  if (!is(self, kinds(Kind::kNone, Kind::kBool, Kind::kDict, Kind::kNamespace))) {
    fail("sameas is not supported on {}", type_name(self));
  }
  return Value(self.identity() == a[0].identity() && self.integer() == a[0].integer());
}

}  // namespace

const Builtins& builtin_tests() {
  using enum Kind;
  static const Builtins table = {
      {"defined", kind_test<~kinds(kUndefined)>},
      {"undefined", kind_test<kinds(kUndefined)>},
      {"none", kind_test<kinds(kNone)>},
      {"boolean", kind_test<kinds(kBool)>},
      {"integer", kind_test<kinds(kInt, kBigInt)>},
      {"float", kind_test<kinds(kFloat)>},
      {"number", kind_test<kNumbers | kinds(kBigInt)>},
      {"string", kind_test<kStrings>},
      {"escaped", kind_test<kinds(kMarkup)>},
      {"mapping", kind_test<kinds(kDict)>},
      {"sequence", kind_test<kStrings | kIndexed | kinds(kDict, kUndefined)>},
      {"iterable", kind_test<kIterables | kinds(kLoop)>},
      {"callable", kind_test<kinds(kFunction, kMacro, kLoop, kUndefined)>},
      {"true", [](auto& self, auto&) { return Value(is(self, kBool) && self.truthy()); }},
      {"false", [](auto& self, auto&) { return Value(is(self, kBool) && !self.truthy()); }},
      {"even", [](auto& self, auto&) { return leaves(self, make_int(2), 0); }},
      {"odd", [](auto& self, auto&) { return leaves(self, make_int(2), 1); }},
      {"divisibleby num", [](auto& self, auto& a) { return leaves(self, a[0], 0); }},
      {"lower", [](auto& self, auto&) { return Value(has_case(*to_str(self).string(), false)); }},
      {"upper", [](auto& self, auto&) { return Value(has_case(*to_str(self).string(), true)); }},
      {"in seq", [](auto& self, auto& a) { return Value(contains(a[0], self)); }},
      {"sameas other", sameas_test},
      {"== _", equality_test<true>},
      {"eq _", equality_test<true>},
      {"equalto _", equality_test<true>},
      {"!= _", equality_test<false>},
      {"ne _", equality_test<false>},
      {"< _", order_test<below>},
      {"lt _", order_test<below>},
      {"lessthan _", order_test<below>},
      {"<= _", order_test<at_most>},
      {"le _", order_test<at_most>},
      {"> _", order_test<above>},
      {"gt _", order_test<above>},
      {"greaterthan _", order_test<above>},
      {">= _", order_test<at_least>},
      {"ge _", order_test<at_least>},
      {"filter", nullptr},
      {"test", nullptr},
  };
  return table;
}

}  // namespace lockstep::jinja

#include "operators.h"

#include <cmath>

#include "iteration.h"
#include "printing.h"
#include "str.h"

namespace lockstep::jinja {
namespace {

bool both(const Value& left, const Value& right, unsigned set) {
  return is(left, set) && is(right, set);
}

[[noreturn]] void fail_operands(std::string_view symbol, const Value& left, const Value& right) {
  for (const Value* operand : {&left, &right}) {
    if (is(*operand, Kind::kUndefined)) fail_type("compute with", *operand);
  }
  fail("'{}' is not supported between {} and {}", symbol, type_name(left), type_name(right));
}

/// Fails unless both are numbers.
bool integer_operands(std::string_view symbol, const Value& left, const Value& right) {
  if (!both(left, right, kNumbers)) fail_operands(symbol, left, right);
  return both(left, right, kIntegers);
}

Value unless_overflow(bool overflow, const std::int64_t& result) {
  if (overflow) fail("an int exceeds the limit of 64 bits");
  return Value(result);
}

void check_divisor(const Value& divisor) {
  if (!divisor.truthy()) fail("division by zero");
}

/// This holds every int and every float exactly.
long double widened(const Value& number) {
  if (is(number, Kind::kFloat)) return number.real();
  return static_cast<long double>(number.integer());
}

Value repeat_items(const Value& array, std::int64_t times) {
  const auto& items = array.as<List>();
  List out;
  for (; times > 0 && !items.empty(); --times) {
    for (const Value& item : items) append(out, array.share(item));
  }
  return Value(std::move(out)).with_kind(array.kind());
}

}  // namespace

bool equal(const Value& left, const Value& right) {
  if (both(left, right, kStrings) || both(left, right, kinds(Kind::kBigInt))) {
    spend_copy(std::min(left.as<std::string>().size(), right.as<std::string>().size()));
    return left.as<std::string>() == right.as<std::string>();
  }
  const Descent descent;
  if (both(left, right, kNumbers)) return widened(left) == widened(right);
  if (both(left, right, kinds(Kind::kFloat, Kind::kBigInt)) ||
      both(left, right, kViews | kinds(Kind::kFunction))) {
    fail_operands("==", left, right);
  }
  if (left.kind() != right.kind()) return false;
  if (is(left, Kind::kUndefined) || left.identity() == right.identity()) return true;
  if (is(left, kIndexed)) return std::ranges::equal(left.as<List>(), right.as<List>(), equal);
  return left.dict() && left.dict()->size() == right.dict()->size() &&
         std::ranges::all_of(*left.dict(), [&](const auto& entry) {
           const Value* other = right.find(entry.first);
           return other && equal(entry.second, *other);
         });
}

std::partial_ordering compare(const Value& left, const Value& right) {
  const Descent descent;
  if (both(left, right, kNumbers)) return widened(left) <=> widened(right);
  if (both(left, right, kStrings)) {  // UTF-8 keeps the order of code points.
    spend_copy(std::min(left.string()->size(), right.string()->size()));
    return *left.string() <=> *right.string();
  }
  if (!is(left, kArrays) || left.kind() != right.kind()) fail_operands("<", left, right);
  const List &first = left.as<List>(), &second = right.as<List>();
  const auto [a, b] = std::ranges::mismatch(first, second, equal);
  if (a == first.end() || b == second.end()) return first.size() <=> second.size();
  return compare(*a, *b);
}

bool sorts_before(const Value& left, const Value& right) {
  const std::partial_ordering order = compare(left, right);
  if (order == std::partial_ordering::unordered) fail("sorting NaN is not supported");
  return std::is_lt(order);
}

bool contains(const Value& container, const Value& item) {
  if (container.string()) return search(*container.string(), require_string(item)) != kNotFound;
  if (is(container, kinds(Kind::kDict, Kind::kKeys))) require_hashable(item);
  if (container.dict()) return find_entry(*container.dict(), item) != nullptr;
  Cursor cursor(container);
  for (Value candidate; cursor.next(candidate);) {
    if (equal(candidate, item)) return true;
  }
  return false;
}

Value add(const Value& left, const Value& right) {
  if (both(left, right, kStrings)) {
    const bool markup = is(left, Kind::kMarkup) || is(right, Kind::kMarkup);
    std::string out;
    for (const Value* part : {&left, &right}) append_str(out, markup ? escape_html(*part) : *part);
    return Value(std::move(out)).with_kind(markup ? Kind::kMarkup : Kind::kString);
  }
  if (is(left, kArrays) && left.kind() == right.kind()) {
    List out;
    for (const Value* part : {&left, &right}) {
      for (const Value& item : part->as<List>()) append(out, part->share(item));
    }
    return Value(std::move(out)).with_kind(left.kind());
  }
  if (!integer_operands("+", left, right)) return Value(left.real() + right.real());
  std::int64_t sum = 0;
  return unless_overflow(__builtin_add_overflow(left.integer(), right.integer(), &sum), sum);
}

Value subtract(const Value& left, const Value& right) {
  if (!integer_operands("-", left, right)) return Value(left.real() - right.real());
  std::int64_t rest = 0;
  return unless_overflow(__builtin_sub_overflow(left.integer(), right.integer(), &rest), rest);
}

Value multiply(const Value& left, const Value& right) {
  for (const auto& [sequence, times] : {std::pair{&left, &right}, {&right, &left}}) {
    if (!is(*times, kIntegers)) continue;
    if (is(*sequence, kArrays)) return repeat_items(*sequence, times->integer());
    if (const std::string* string = sequence->string()) {
      return text_like(*sequence, repeat(*string, times->integer()));
    }
  }
  if (!integer_operands("*", left, right)) return Value(left.real() * right.real());
  std::int64_t total = 0;
  return unless_overflow(__builtin_mul_overflow(left.integer(), right.integer(), &total), total);
}

Value divide(const Value& left, const Value& right) {
  if (integer_operands("/", left, right) &&
      (left.real() != widened(left) || right.real() != widened(right))) {
    fail("'/' is not supported on an int beyond 53 bits");  // Python would round only once.
  }
  check_divisor(right);
  return Value(left.real() / right.real());
}

Value floor_divide(const Value& left, const Value& right) {
  const bool integers = integer_operands("//", left, right);
  check_divisor(right);
  if (integers) {
    const std::int64_t a = left.integer(), b = right.integer();
    if (b == -1) return multiply(left, right);
    return Value(a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0));
  }
  // Flooring the quotient would disagree with `%` where the division rounds up to a whole number.
  const double a = left.real(), b = right.real(), rest = std::fmod(a, b);
  const double near = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0) ? 1 : 0);
  if (near == 0) return Value(std::copysign(0.0, a / b));
  return Value(std::floor(near) + (near - std::floor(near) > 0.5 ? 1 : 0));
}

Value modulo(const Value& left, const Value& right) {
  if (is(left, Kind::kString)) return Value(format_percent(*left.string(), right));
  const bool integers = integer_operands("%", left, right);
  check_divisor(right);
  const auto signed_as = [](auto rest, auto divisor) {
    return Value(rest != 0 && (rest < 0) != (divisor < 0) ? rest + divisor : rest);
  };
  if (integers) {
    return signed_as(right.integer() == -1 ? 0 : left.integer() % right.integer(), right.integer());
  }
  const double rest = std::fmod(left.real(), right.real());
  return signed_as(rest == 0 ? std::copysign(0.0, right.real()) : rest, right.real());
}

Value power(const Value& left, const Value& right) {
  const bool integers = integer_operands("**", left, right);
  // Jinja's sign of the result depends on which of the operands are constants.
  if (std::signbit(left.real())) fail("'**' is not supported on a negative base");
  if (!integers || right.integer() < 0) {
    const double result = std::pow(left.real(), right.real());
    if (!std::isfinite(result)) fail("the result of '**' is out of range");
    return Value(result);
  }
  Value result = make_int(1);
  // Any base but 0 and 1 overflows by then.
  for (std::int64_t i = 0; i < std::min<std::int64_t>(right.integer(), 64); ++i) {
    spend(1);
    result = multiply(result, left);
  }
  return result;
}

}  // namespace lockstep::jinja

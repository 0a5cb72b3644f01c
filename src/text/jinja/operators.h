#pragma once

#include <compare>

#include "value.h"

// Python's operators.
namespace lockstep::jinja {

bool equal(const Value& left, const Value& right);
/// Fails for types that have no order.
std::partial_ordering compare(const Value& left, const Value& right);
/// `<` for sorting, which refuses NaN since the result would depend on the algorithm.
bool sorts_before(const Value& left, const Value& right);
bool contains(const Value& container, const Value& item);

// Integers have 64 bits, and a result that needs more is refused.
Value add(const Value& left, const Value& right);
Value subtract(const Value& left, const Value& right);
Value multiply(const Value& left, const Value& right);
Value divide(const Value& left, const Value& right);
Value floor_divide(const Value& left, const Value& right);
Value modulo(const Value& left, const Value& right);
Value power(const Value& left, const Value& right);

}  // namespace lockstep::jinja

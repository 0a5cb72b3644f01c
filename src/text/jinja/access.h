#pragma once

#include "builtins.h"

namespace lockstep::jinja {

/// The one of `members` that the object has, or null.
const Member* member_of(const Value& object, std::span<const Member> members);
/// `object.name`: an attribute, else an item, else undefined. `members` are those of that name.
Value get_attribute(const Value& object, const Value& name, std::span<const Member> members);
/// `object[key]`: an item, else an attribute, else undefined.
Value get_item(const Value& object, const Value& key);
/// `object[start:stop:step]`.
Value get_slice(const Value& object, const Value& start, const Value& stop, const Value& step);

}  // namespace lockstep::jinja

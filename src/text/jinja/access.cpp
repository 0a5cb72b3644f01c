#include "access.h"

#include "iteration.h"
#include "str.h"

namespace lockstep::jinja {
namespace {

Value bind_member(const Value& object, const Member& member, const Value& name) {
  if (member.role == Member::Role::kMutator) return undefined(name);
  if (member.role == Member::Role::kProperty) return member.builtin(object, {});
  return make_value(Kind::kFunction, BoundFunction{&member.builtin, object}, object.depth() + 1);
}

/// What `object.name` and `object['name']` both give if it is neither a member nor a dict's key.
Value get_field(const Value& object, const Value& name) {
  if (is(object, kinds(Kind::kUndefined, Kind::kMacro))) fail_type("take an attribute of", object);
  // The sandbox hides private attributes.
  if (is(object, Kind::kNamespace) && !name.string()->starts_with('_')) {
    if (const Value* field = find_entry(object.as<Namespace>().fields, name)) return *field;
  }
  return undefined(name);
}

}  // namespace

const Member* member_of(const Value& object, std::span<const Member> members) {
  const auto found = std::ranges::find_if(
      members, [&](const Member& member) { return is(object, member.owners); });
  return found == members.end() ? nullptr : &*found;
}

Value get_attribute(const Value& object, const Value& name, std::span<const Member> members) {
  if (const Member* member = member_of(object, members)) return bind_member(object, *member, name);
  const Value* item = object.find(*name.string());
  if (!item) return get_field(object, name);
  // Whether Python's dict has such an attribute depends on its version.
  if (name.string()->starts_with("__") && name.string()->ends_with("__")) {
    fail("the attribute '{}' is not supported", *name.string());
  }
  return object.share(*item);
}

Value get_item(const Value& object, const Value& key) {
  if (object.dict()) {
    if (const Value* item = find_entry(*object.dict(), key)) return object.share(*item);
  } else if (is(key, kIntegers) && is(object, kStrings | kIndexed)) {
    const auto size = static_cast<std::int64_t>(length(object));
    const std::int64_t index = key.integer() + (key.integer() < 0 ? size : 0);
    if (index < 0 || index >= size) return undefined();
    if (!object.string()) return object.share(object.as<List>()[index]);
    const std::string& string = *object.string();
    const std::size_t offset = offset_of(string, index);
    return text_like(object, string.substr(offset, text::character_size(string[offset])));
  }
  if (is(object, Kind::kUndefined)) fail_type("take an item of", object);
  if (!key.string()) return undefined();
  const Member* member = member_of(object, find_members(*key.string()));
  return member ? bind_member(object, *member, key) : get_field(object, key);
}

Value get_slice(const Value& object, const Value& start, const Value& stop, const Value& step) {
  if (!is(object, kStrings | kIndexed)) fail_type("slice", object);
  const auto size = static_cast<std::int64_t>(length(object));
  const std::int64_t stride =
      step.is_none() ? 1 : std::clamp(require_integer(step), -size - 1, size + 1);
  if (stride == 0) fail("the step of a slice cannot be zero");
  const std::int64_t low = stride > 0 ? 0 : -1, high = low + size;
  const auto bound = [&](const Value& index, std::int64_t usual) {
    if (index.is_none()) return usual;
    return std::clamp(index.integer() + (require_integer(index) < 0 ? size : 0), low, high);
  };
  const std::int64_t first = bound(start, stride > 0 ? low : high);
  const std::int64_t last = bound(stop, stride > 0 ? high : low);
  const std::int64_t count =
      std::max<std::int64_t>(0, (last - first + stride - (stride > 0 ? 1 : -1)) / stride);
  if (!object.string()) {
    List items;
    items.reserve(count);
    for (std::int64_t i = 0; i < count; ++i) {
      append(items, object.share(object.as<List>()[first + i * stride]));
    }
    return Value(std::move(items)).with_kind(object.kind());
  }
  const std::string_view string = *object.string();
  std::size_t offset = count == 0 ? 0 : offset_of(string, first);
  if (stride == 1) {
    const std::string_view rest = string.substr(offset);
    return text_like(object, std::string(rest.substr(0, offset_of(rest, count))));
  }
  std::string out;
  for (std::int64_t i = 0; i < count; ++i) {
    append(out, string.substr(offset, text::character_size(string[offset])));
    if (stride > 0) offset += offset_of(string.substr(offset), stride);
    for (std::int64_t back = stride; back < 0 && offset > 0; ++back) {
      offset = text::character_start(string, offset - 1);
    }
  }
  return text_like(object, std::move(out));
}

}  // namespace lockstep::jinja

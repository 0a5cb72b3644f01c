#include <unicode/uchar.h>

#include "builtins.h"
#include "iteration.h"
#include "printing.h"
#include "str.h"

namespace lockstep::jinja {
namespace {

/// The part that the optional `start` and `end` after the first argument select.
struct Window {
  Window(const Value& self, const Arguments& a) : text(*self.string()) {
    if (a.values.size() < 2) return;
    const auto size = static_cast<std::int64_t>(length(self));
    const auto bound = [&](const Value& index, std::int64_t usual) {
      if (index.is_none()) return usual;
      return std::max<std::int64_t>(0, index.integer() + (require_integer(index) < 0 ? size : 0));
    };
    start = bound(a[1], 0);
    const std::int64_t end = std::min(size, bound(a[2], size));
    valid = start <= end;
    text = text.substr(0, offset_of(text, end));
    text.remove_prefix(offset_of(text, start));
  }

  std::string_view text;
  std::int64_t start = 0;
  bool valid = true;  // Otherwise not even the empty string is found in it.
};

template <Side side>
Value has_affix(const Value& self, const Arguments& a) {
  const Window window(self, a);
  const auto matches = [&](const Value& candidate) {
    const std::string& affix = require_string(candidate);
    spend_copy(affix.size());
    return window.valid &&
           (side == Side::kLeft ? window.text.starts_with(affix) : window.text.ends_with(affix));
  };
  return Value(is(a[0], Kind::kTuple) ? std::ranges::any_of(a[0].as<List>(), matches)
                                      : matches(a[0]));
}

template <Side side>
Value remove_affix(const Value& self, const Arguments& a) {
  const std::size_t size = a.text(0).size();
  if (!has_affix<side>(self, a).truthy()) return self;
  return Value(self.string()->substr(side == Side::kLeft ? size : 0, self.string()->size() - size));
}

template <Side side, bool required>
Value find_part(const Value& self, const Arguments& a) {
  const Window window(self, a);
  const std::size_t at = search(window.text, a.text(0), side);
  if (window.valid && at != kNotFound) {
    return make_int(window.start + count_characters(window.text.substr(0, at)));
  }
  if (required) fail("the substring was not found");
  return Value(std::int64_t{-1});
}

Value count_parts(const Value& self, const Arguments& a) {
  Window window(self, a);
  const std::string_view part = a.text(0);
  if (part.empty()) return make_int(window.valid ? count_characters(window.text) + 1 : 0);
  std::size_t count = 0;
  for (std::size_t at = 0; (at = search(window.text, part)) != kNotFound; ++count) {
    window.text.remove_prefix(at + part.size());
  }
  return make_int(count);
}

template <Side side>
Value strip_method(const Value& self, const Arguments& a) {
  const std::string_view rest = strip(*self.string(), side, a[0]);
  return rest.size() == self.string()->size() ? self : Value(rest);
}

template <Side side>
Value split_method(const Value& self, const Arguments& a) {
  return Value(split(*self.string(), a[0], a.integer(1, -1), side));
}

template <Side side>
Value partition_method(const Value& self, const Arguments& a) {
  require_string(a[0]);
  const List parts = split(*self.string(), a[0], 1, side);
  if (parts.size() == 2) return make_tuple({parts[0], a[0], parts[1]});
  const Value empty("");
  return make_tuple(side == Side::kLeft ? List{self, empty, empty} : List{empty, empty, self});
}

template <Side side>
Value justify(const Value& self, const Arguments& a) {
  return Value(pad(*self.string(), a.integer(0, 0), side, a.text(1, " ")));
}

Value zero_fill(const Value& self, const Arguments& a) {
  const std::string_view string = *self.string();
  std::string out = pad(string, a.integer(0, 0), Side::kLeft, "0");
  if (string.starts_with('-') || string.starts_with('+')) {
    std::swap(out[0], out[out.size() - string.size()]);
  }
  return Value(std::move(out));
}

Value join_method(const Value& self, const Arguments& a) {
  const Value items = collect(a[0]);
  std::string out;
  for (const Value& item : *items.list()) {
    if (&item != items.list()->data()) append(out, *self.string());
    append(out, require_string(item));
  }
  return Value(std::move(out));
}

template <bool (*matches)(UChar32)>
Value all_characters(const Value& self, const Arguments& /*none*/) {
  const std::string_view string = *self.string();
  for (std::size_t offset = 0; offset < string.size();) {
    spend(1);
    if (!matches(static_cast<UChar32>(text::next_character(string, offset)))) return Value(false);
  }
  return Value(!string.empty());
}

/// Each decimal is also a digit, and each digit is numeric.
template <UNumericType widest>
bool has_numeric_type(UChar32 c) {
  const int type = u_getIntPropertyValue(c, UCHAR_NUMERIC_TYPE);
  return type != U_NT_NONE && type <= widest;
}
bool is_letter(UChar32 c) { return u_isalpha(c) != 0; }
bool is_alphanumeric(UChar32 c) { return is_letter(c) || has_numeric_type<U_NT_NUMERIC>(c); }
bool is_blank(UChar32 c) { return is_whitespace(c); }

}  // namespace

const Builtins& string_methods() {
  using enum Side;
  static const Builtins table = {
      {"startswith _ _? _?", has_affix<kLeft>},
      {"endswith _ _? _?", has_affix<kRight>},
      {"removeprefix _", remove_affix<kLeft>},
      {"removesuffix _", remove_affix<kRight>},
      {"find _ _? _?", find_part<kLeft, false>},
      {"rfind _ _? _?", find_part<kRight, false>},
      {"index _ _? _?", find_part<kLeft, true>},
      {"rindex _ _? _?", find_part<kRight, true>},
      {"count _ _? _?", count_parts},
      {"strip _?", strip_method<kBoth>},
      {"lstrip _?", strip_method<kLeft>},
      {"rstrip _?", strip_method<kRight>},
      {"split sep? maxsplit?", split_method<kLeft>},
      {"rsplit sep? maxsplit?", split_method<kRight>},
      {"partition _", partition_method<kLeft>},
      {"rpartition _", partition_method<kRight>},
      {"splitlines keepends?",
       [](auto& s, auto& a) { return Value(split_lines(*s.string(), a.flag(0))); }},
      {"join _", join_method},
      {"replace _ _ count?",
       [](auto& s, auto& a) {
         return Value(replace(*s.string(), a.text(0), a.text(1), a.integer(2, -1)));
       }},
      {"format *",
       [](auto& s, auto& a) { return Value(format_braces(*s.string(), a.values, a.keywords)); }},
      {"ljust _ _?", justify<kRight>},
      {"rjust _ _?", justify<kLeft>},
      {"center _ _?",
       [](auto& s, auto& a) {
         return Value(center(*s.string(), a.integer(0, 0), a.text(1, " ")));
       }},
      {"zfill _", zero_fill},
      {"upper", [](auto& s, auto&) { return Value(to_upper(*s.string())); }},
      {"lower", [](auto& s, auto&) { return Value(to_lower(*s.string())); }},
      {"capitalize", [](auto& s, auto&) { return Value(capitalize(*s.string())); }},
      {"title", [](auto& s, auto&) { return Value(to_title(*s.string())); }},
      {"isupper", [](auto& s, auto&) { return Value(has_case(*s.string(), true)); }},
      {"islower", [](auto& s, auto&) { return Value(has_case(*s.string(), false)); }},
      {"isascii", [](auto& s, auto&) { return Value(length(s) == s.string()->size()); }},
      {"isalpha", all_characters<is_letter>},
      {"isalnum", all_characters<is_alphanumeric>},
      {"isspace", all_characters<is_blank>},
      {"isdecimal", all_characters<has_numeric_type<U_NT_DECIMAL>>},
      {"isdigit", all_characters<has_numeric_type<U_NT_DIGIT>>},
      {"isnumeric", all_characters<has_numeric_type<U_NT_NUMERIC>>},
  };
  return table;
}

}  // namespace lockstep::jinja

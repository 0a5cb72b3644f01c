#include "str.h"

#include <cstring>

namespace lockstep::jinja {
namespace {

std::string_view end_character(std::string_view string, Side side) {
  return side == Side::kLeft ? string.substr(0, text::character_size(string[0]))
                             : string.substr(text::character_start(string, string.size() - 1));
}

bool starts_with_whitespace(std::string_view string) {
  std::size_t offset = 0;
  return is_whitespace(text::next_character(string, offset));
}

/// Removes that many bytes from one end, and returns them.
std::string_view take(std::string_view& string, std::size_t size, Side side) {
  const std::string_view part = string.substr(side == Side::kLeft ? 0 : string.size() - size, size);
  string = string.substr(side == Side::kLeft ? size : 0, string.size() - size);
  return part;
}

template <class Predicate>
std::string_view drop_while(std::string_view string, Side side, Predicate matches) {
  while (!string.empty() && matches(end_character(string, side))) {
    spend(1);
    take(string, end_character(string, side).size(), side);
  }
  return string;
}

}  // namespace

std::size_t count_characters(std::string_view string) {
  spend_scan(string.size());
  return string.size() - std::ranges::count_if(string, text::is_continuation);
}

std::size_t offset_of(std::string_view string, std::size_t index) {
  std::size_t offset = 0;
  for (; index > 0 && offset < string.size(); --index) {
    offset += text::character_size(string[offset]);
  }
  spend_scan(offset);
  return offset;
}

std::size_t search(std::string_view string, std::string_view part, Side from) {
  if (part.size() > string.size()) return kNotFound;
  if (part.empty()) return from == Side::kLeft ? 0 : string.size();
  if (from == Side::kRight) {
    for (std::size_t at = string.size(); (at = string.rfind(part[0], at)) != kNotFound; --at) {
      spend_copy(part.size());
      const bool found = string.substr(at).starts_with(part);
      if (found) spend_scan(string.size() - at);
      if (found) return at;
      if (at == 0) break;
    }
    spend_scan(string.size());
    return kNotFound;
  }
  // Unlike string_view::find, memmem takes linear time on any input.
  const auto* found =
      static_cast<const char*>(memmem(string.data(), string.size(), part.data(), part.size()));
  spend_scan(found ? found - string.data() + part.size() : string.size());
  return found ? found - string.data() : kNotFound;
}

std::string_view strip(std::string_view string, Side side, const Value& characters) {
  const std::string* set = characters.is_none() ? nullptr : &require_string(characters);
  const auto matches = [&](std::string_view character) {
    return set ? search(*set, character) != kNotFound : starts_with_whitespace(character);
  };
  if (side != Side::kRight) string = drop_while(string, Side::kLeft, matches);
  return side == Side::kLeft ? string : drop_while(string, Side::kRight, matches);
}

List split(std::string_view string, const Value& separator, std::int64_t limit, Side from) {
  List parts;
  if (separator.is_none()) {
    while (!(string = strip(string, from)).empty()) {
      const std::size_t rest =
          std::ssize(parts) == limit ? 0 : drop_while(string, from, [](std::string_view character) {
                                             return !starts_with_whitespace(character);
                                           }).size();
      append(parts, Value(take(string, string.size() - rest, from)));
    }
  } else {
    const std::size_t size = require_string(separator).size();
    if (size == 0) fail("the separator is empty");
    while (std::ssize(parts) != limit) {
      const std::size_t at = search(string, *separator.string(), from);
      if (at == kNotFound) break;
      append(parts,
             Value(take(string, from == Side::kLeft ? at : string.size() - at - size, from)));
      take(string, size, from);
    }
    append(parts, Value(string));
  }
  if (from == Side::kRight) std::ranges::reverse(parts);
  return parts;
}

List split_lines(std::string_view string, bool keep_ends) {
  constexpr std::u32string_view kBreaks = U"\n\r\v\f\x1C\x1D\x1E\x85\u2028\u2029";
  spend_scan(string.size() * 4);
  List lines;
  std::size_t start = 0;
  for (std::size_t offset = 0; offset < string.size();) {
    const std::size_t end = offset;
    if (kBreaks.find(text::next_character(string, offset)) == kNotFound) continue;
    if (string.substr(end).starts_with("\r\n")) ++offset;
    append(lines, Value(string.substr(start, (keep_ends ? offset : end) - start)));
    start = offset;
  }
  if (start < string.size()) append(lines, Value(string.substr(start)));
  return lines;
}

std::string replace(std::string_view string, std::string_view from, std::string_view to,
                    std::int64_t limit) {
  std::string out;
  for (std::int64_t count = 0; count != limit; ++count) {
    std::size_t at = search(string, from);
    if (from.empty() && count > 0) at = string.empty() ? kNotFound : offset_of(string, 1);
    if (at == kNotFound) break;
    append(out, string.substr(0, at));
    append(out, to);
    string.remove_prefix(at + from.size());
  }
  append(out, string);
  return out;
}

std::string repeat(std::string_view string, std::int64_t times) {
  std::string out;
  if (string.empty() || times <= 0) return out;
  check_size(string.size(), times);
  while (times-- > 0) append(out, string);
  return out;
}

std::string pad(std::string_view string, std::int64_t width, Side side, std::string_view fill) {
  if (count_characters(fill) != 1) fail("the fill must be one character");
  const auto size = static_cast<std::int64_t>(count_characters(string));
  const std::int64_t amount = std::max(width, size) - size;
  const std::int64_t left = side == Side::kLeft ? amount : side == Side::kBoth ? amount / 2 : 0;
  std::string out = repeat(fill, left);
  append(out, string);
  append(out, repeat(fill, amount - left));
  return out;
}

std::string center(std::string_view string, std::int64_t width, std::string_view fill) {
  // In an odd width, str.center gives the left side more.
  const auto size = static_cast<std::int64_t>(count_characters(string));
  const bool uneven = width > size && width % 2 == 1 && size % 2 == 0;
  return pad(pad(string, uneven ? size + 1 : 0, Side::kLeft, fill), width, Side::kBoth, fill);
}

}  // namespace lockstep::jinja

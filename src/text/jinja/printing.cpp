#include "printing.h"

#include <unicode/uchar.h>

#include <cmath>

#include "str.h"

namespace lockstep::jinja {
namespace {

bool is_printable(char32_t c) {
  if (c < 0x80) return c >= ' ' && c != 0x7F;
  return (U_GET_GC_MASK(static_cast<UChar32>(c)) & (U_GC_C_MASK | U_GC_Z_MASK)) == 0;
}

void append_quoted(std::string& out, std::string_view string) {
  spend(string.size());
  const char quote = string.find('\'') != kNotFound && string.find('"') == kNotFound ? '"' : '\'';
  out += quote;
  for (std::size_t offset = 0; offset < string.size();) {
    const char lead = string[offset];
    const std::uint32_t c = text::next_character(string, offset);
    if (lead == quote || c == '\\') {
      out += {'\\', lead};
    } else if (is_printable(c)) {
      text::append_character(out, c);
    } else if (c == '\n' || c == '\r' || c == '\t') {
      out += c == '\n' ? "\\n" : c == '\r' ? "\\r" : "\\t";
    } else {
      const int digits = c < 0x100 ? 2 : c < 0x10000 ? 4 : 8;
      out += fmt::format("\\{}{:0{}x}", "xuU"[digits / 4], c, digits);
    }
    check_size(out.size());
  }
  out += quote;
}

void append_float(std::string& out, double number) {
  spend(4);
  const std::string digits = std::isnan(number) ? "nan" : fmt::format("{}", number);
  append(out, digits.find_first_of(".en") == kNotFound ? digits + ".0" : digits);
}

void append_items(std::string& out, std::string_view open, const Value& list,
                  std::string_view close) {
  append(out, open);
  for (const Value& item : list.as<List>()) {
    if (&item != list.as<List>().data()) append(out, ", ");
    append_repr(out, item);
  }
  append(out, close);
}

void append_entries(std::string& out, const Dict& entries) {
  append(out, "{");
  for (const auto& entry : entries) {
    if (&entry != entries.data()) append(out, ", ");
    append_repr(out, decode_key(entry.first));
    append(out, ": ");
    append_repr(out, entry.second);
  }
  append(out, "}");
}

}  // namespace

void append_repr(std::string& out, const Value& value) {
  const Descent descent;
  switch (value.kind()) {
    case Kind::kNone:
      return append(out, "None");
    case Kind::kBool:
      return append(out, value.truthy() ? "True" : "False");
    case Kind::kInt:
      return append(out, std::to_string(value.integer()));
    case Kind::kFloat:
      return append_float(out, value.real());
    case Kind::kBigInt:
      return append(out, value.as<std::string>());
    case Kind::kString:
      return append_quoted(out, *value.string());
    case Kind::kMarkup:
      append(out, "Markup(");
      append_quoted(out, *value.string());
      return append(out, ")");
    case Kind::kList:
      return append_items(out, "[", value, "]");
    case Kind::kTuple:
      return append_items(out, "(", value, value.as<List>().size() == 1 ? ",)" : ")");
    case Kind::kKeys:
    case Kind::kValues:
    case Kind::kItems:
      append(out, type_name(value));
      return append_items(out, "([", value, "])");
    case Kind::kDict:
      return append_entries(out, *value.dict());
    case Kind::kNamespace:
      append(out, "<Namespace ");
      append_entries(out, value.as<Namespace>().fields);
      return append(out, ">");
    case Kind::kUndefined:
      return append(out, "Undefined");
    default:  // Most of these would print a memory address.
      fail("printing {} is not supported", type_name(value));
  }
}

void append_str(std::string& out, const Value& value) {
  if (value.string()) return append(out, *value.string());
  if (!is(value, Kind::kUndefined)) append_repr(out, value);
}

Value to_str(const Value& value) {
  if (value.string()) return value;
  std::string out;
  append_str(out, value);
  return Value(std::move(out));
}

Value escape_html(const Value& value) {
  if (is(value, Kind::kMarkup)) return value;
  std::string out = *to_str(value).string();
  for (const auto& [character, entity] :
       {std::pair{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"'", "&#39;"}, {"\"", "&#34;"}}) {
    out = replace(out, character, entity, -1);
  }
  return Value(std::move(out)).with_kind(Kind::kMarkup);
}

}  // namespace lockstep::jinja

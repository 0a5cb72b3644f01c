// The filters that treat their subject as one string, number or value.

#include <unicode/uchar.h>

#include <cmath>

#include "builtins.h"
#include "iteration.h"
#include "lockstep/base/strings.h"
#include "operators.h"
#include "printing.h"
#include "str.h"

namespace lockstep::jinja {
namespace {

Value default_filter(const Value& self, const Arguments& a) {
  if (!is(self, Kind::kUndefined) && (!a.flag(1) || self.truthy())) return self;
  return a.has(0) ? a[0] : Value("");
}

std::string indentation(const Value& width) {
  return width.string() ? *width.string() : repeat(" ", require_integer(width));
}

Value tojson_filter(const Value& self, const Arguments& a) {
  JsonStyle style{.ensure_ascii = a.flag(0), .sort_keys = a.flag(3)};
  if (!a[1].is_none() && !self.string()) {
    style.indent = indentation(a[1]);
    style.item_separator.pop_back();
    spend_copy(style.indent->size());
  }
  if (!a[2].is_none()) {
    const Value pair = collect(a[2]);
    if (length(pair) != 2) fail("tojson needs two separators");
    style.item_separator = require_string(pair.list()->front());
    style.key_separator = require_string(pair.list()->back());
    spend_copy(style.item_separator.size() + style.key_separator.size());
  }
  return Value(dump_json(self, style));
}

template <std::string (*mapping)(std::string_view)>
Value case_filter(const Value& self, const Arguments& /*none*/) {
  return text_like(self, mapping(*to_str(self).string()));
}

// Unlike in str.title, a word starts only after a space, a hyphen or an opening bracket.
Value title_filter(const Value& self, const Arguments& /*none*/) {
  const Value source = to_str(self);
  std::string_view rest = *source.string();
  std::string out;
  while (!rest.empty()) {
    std::size_t end = 0;
    for (char32_t c = 'a'; end < rest.size() && !is_whitespace(c) &&
                           std::u32string_view(U"-({[<").find(c) == kNotFound;) {
      c = text::next_character(rest, end);
    }
    const std::size_t first = text::character_size(rest[0]);
    append(out, to_upper(rest.substr(0, first)) + to_lower(rest.substr(first, end - first)));
    rest.remove_prefix(end);
  }
  return Value(std::move(out));
}

Value trim_filter(const Value& self, const Arguments& a) {
  Value source = to_str(self);
  const std::string_view rest = strip(*source.string(), Side::kBoth, a[0]);
  if (rest.size() == source.string()->size()) return source;
  return text_like(self, std::string(rest));
}

Value replace_filter(const Value& self, const Arguments& a) {
  return Value(replace(*to_str(self).string(), *to_str(a[0]).string(), *to_str(a[1]).string(),
                       a[2].is_none() ? -1 : require_integer(a[2])));
}

Value indent_filter(const Value& self, const Arguments& a) {
  if (is(a[0], Kind::kMarkup)) fail("indenting by Markup is not supported");
  const std::string margin = a.has(0) ? indentation(a[0]) : "    ";
  spend_copy(margin.size());
  const List lines = split_lines(require_string(self) + "\n", false);
  std::string out;
  for (const Value& line : lines) {
    const bool first = &line == lines.data();
    if (!first) append(out, "\n");
    if (first ? a.flag(1) : a.flag(2) || line.truthy()) append(out, margin);
    append(out, *line.string());
  }
  return text_like(self, std::move(out));
}

Value truncate_filter(const Value& self, const Arguments& a) {
  const std::string_view end = a.text(2, "...");
  const std::int64_t limit = a.integer(0, 255), leeway = a[3].is_none() ? 5 : a.integer(3, 0);
  const auto end_size = static_cast<std::int64_t>(count_characters(end));
  if (limit < end_size || leeway < 0) fail("truncate's length or leeway is too small");
  if (static_cast<std::int64_t>(length(self)) - limit <= leeway) return self;
  if (!is(self, Kind::kString)) fail_type("truncate", self);
  std::string_view kept = *self.string();
  kept = kept.substr(0, offset_of(kept, limit - end_size));
  if (!a.flag(1)) kept = kept.substr(0, kept.rfind(' '));
  return add(Value(kept), a.has(2) ? a[2] : Value(end));
}

Value format_filter(const Value& self, const Arguments& a) {
  if (!a.values.empty() && !a.keywords.empty()) fail("format takes values or keywords, not both");
  return modulo(to_str(self), a.keywords.empty() ? make_tuple(a.values) : Value(a.keywords));
}

/// The text as from_chars needs it, given what Python's int() and float() accept.
std::string plain_number(std::string_view string) {
  string = strip(string, Side::kBoth);
  spend(string.size());
  std::string out;
  for (std::size_t offset = 0; offset < string.size();) {
    const auto c = static_cast<UChar32>(text::next_character(string, offset));
    out += u_isdigit(c)           ? static_cast<char>('0' + u_charDigitValue(c))
           : c < 0x80 && c != '(' ? static_cast<char>(c)
                                  : '?';
  }
  std::string kept;
  for (std::size_t i = 0; i < out.size(); ++i) {
    const bool separator = out[i] == '_' && i > 0 && is_digit(out[i - 1]) && is_digit(out[i + 1]);
    if (!separator && !(i == 0 && out[0] == '+' && out[1] != '-')) kept += out[i];
  }
  return kept;
}

/// Python's float(), or empty where that raises ValueError or TypeError.
std::optional<double> to_float(const Value& value) {
  if (is(value, kinds(Kind::kUndefined, Kind::kBigInt))) fail_type("convert", value);
  if (!value.string()) return is(value, kNumbers) ? std::optional(value.real()) : std::nullopt;
  const std::string digits = plain_number(*value.string());
  double number = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  if (end != digits.data() + digits.size() || digits.empty()) return std::nullopt;
  if (error != std::errc()) fail("a float is out of range");
  return number;
}

Value int_filter(const Value& self, const Arguments& a) {
  if (a.integer(1, 10) != 10) fail("int is supported only in base 10");
  if (is(self, kIntegers)) return Value(self.integer());
  if (self.string()) {
    if (const auto whole = parse_exact<std::int64_t>(plain_number(*self.string())))
      return Value(*whole);
  }
  const auto number = to_float(self);
  if (!number || std::isnan(*number)) return a.has(0) ? a[0] : make_int(0);
  if (std::abs(*number) >= 0x1p63) fail("an int exceeds the limit of 64 bits");
  return Value(static_cast<std::int64_t>(*number));
}

Value float_filter(const Value& self, const Arguments& a) {
  const auto number = to_float(self);
  return number || !a.has(0) ? Value(number.value_or(0)) : a[0];
}

Value abs_filter(const Value& self, const Arguments& /*none*/) {
  if (is(self, Kind::kFloat)) return Value(std::abs(self.real()));
  return multiply(self, Value(std::int64_t{require_integer(self) < 0 ? -1 : 1}));
}

Value round_filter(const Value& self, const Arguments& a) {
  const std::int64_t digits = a.integer(0, 0);
  const std::string_view method = a.text(1, "common");
  if (!is(self, kNumbers)) fail_type("round", self);
  if (digits < 0 || digits > 15) fail("round supports 0 to 15 digits");
  spend(64);
  if (method == "common") {
    if (is(self, kIntegers)) return Value(self.integer());
    return Value(*parse_exact<double>(fmt::format("{:.{}f}", self.real(), digits)));
  }
  if (method != "ceil" && method != "floor") fail("round's method must be common, ceil or floor");
  const Value scale = power(make_int(10), Value(digits));
  const double scaled = multiply(self, scale).real();
  if (!std::isfinite(scaled)) fail("cannot round infinity or NaN");
  return Value(((method == "ceil" ? std::ceil(scaled) : std::floor(scaled)) + 0.0) / scale.real());
}

}  // namespace

const Builtins& scalar_filters() {
  static const Builtins table = {
      {"default default_value? boolean?", default_filter},
      {"d default_value? boolean?", default_filter},
      {"tojson ensure_ascii? indent? separators? sort_keys?", tojson_filter},
      {"string", [](auto& self, auto&) { return to_str(self); }},
      {"safe", [](auto& self, auto&) { return to_str(self).with_kind(Kind::kMarkup); }},
      {"escape", [](auto& self, auto&) { return escape_html(self); }},
      {"e", [](auto& self, auto&) { return escape_html(self); }},
      {"forceescape",
       [](auto& self, auto&) { return escape_html(to_str(self).with_kind(Kind::kString)); }},
      {"upper", case_filter<to_upper>},
      {"lower", case_filter<to_lower>},
      {"capitalize", case_filter<capitalize>},
      {"title", title_filter},
      {"trim chars?", trim_filter},
      {"replace old new count?", replace_filter},
      {"indent width? first? blank?", indent_filter},
      {"center width?",
       [](auto& self, auto& a) {
         return text_like(self, center(*to_str(self).string(), a.integer(0, 80), " "));
       }},
      {"truncate length? killwords? end? leeway?", truncate_filter},
      {"format *", format_filter},
      {"int default? base?", int_filter},
      {"float default?", float_filter},
      {"abs", abs_filter},
      {"round precision? method?", round_filter},
      {"attr", nullptr},
      {"filesizeformat", nullptr},
      {"pprint", nullptr},
      {"striptags", nullptr},
      {"urlencode", nullptr},
      {"urlize", nullptr},
      {"wordcount", nullptr},
      {"wordwrap", nullptr},
      {"xmlattr", nullptr},
  };
  return table;
}

}  // namespace lockstep::jinja

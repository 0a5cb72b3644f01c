// `%` and str.format.

#include <cmath>

#include "lockstep/base/strings.h"
#include "printing.h"
#include "str.h"

namespace lockstep::jinja {
namespace {

struct FormatSpec {
  std::string_view fill = " ";
  char align = 0;
  char sign = 0;
  char grouping = 0;
  char type = 0;
  std::int64_t width = 0;
  std::int64_t precision = -1;
};

/// Removes and returns the first character if it is one of those, and otherwise returns 0.
char take_one_of(std::string_view& rest, std::string_view choices) {
  if (rest.empty() || choices.find(rest[0]) == kNotFound) return 0;
  return std::exchange(rest, rest.substr(1))[0];
}

std::int64_t take_number(std::string_view& rest) {
  std::int64_t number = 0;
  while (const char digit = take_one_of(rest, "0123456789")) {
    number = number * 10 + (digit - '0');
    check_size(number);
  }
  return number;
}

std::string aligned(std::string_view string, const FormatSpec& spec, char usual) {
  const char align = spec.align != 0 ? spec.align : usual;
  const Side side = align == '<' ? Side::kRight : align == '^' ? Side::kBoth : Side::kLeft;
  return pad(string, spec.width, side, spec.fill);
}

std::string format_string(std::string_view string, const FormatSpec& spec) {
  if (spec.precision >= 0) string = string.substr(0, offset_of(string, spec.precision));
  return aligned(string, spec, '<');
}

/// Without the sign.
std::string format_magnitude(const Value& number, const FormatSpec& spec) {
  constexpr std::int64_t kMostDigits = 100;
  if (is(number, kIntegers) && std::string_view("dxXob").find(spec.type) != kNotFound) {
    if (spec.precision >= 0) fail("a precision is not supported for an int");
    const auto bits = static_cast<std::uint64_t>(number.integer());
    return fmt::format(fmt::runtime(fmt::format("{{:{}}}", spec.type)),
                       number.integer() < 0 ? 0 - bits : bits);
  }
  const double size = std::abs(number.real());
  if (spec.type == 0 && spec.precision < 0) return *to_str(Value(size)).string();
  if (std::string_view("eEfFgG%").find(spec.type) == kNotFound || spec.precision > kMostDigits) {
    fail("this format is not supported for {}", type_name(number));
  }
  spend(kMostDigits);
  const std::int64_t precision = spec.precision < 0 ? 6 : spec.precision;
  if (spec.type == '%') return fmt::format("{:.{}f}%", size * 100, precision);
  return fmt::format(fmt::runtime(fmt::format("{{:.{}{}}}", precision, spec.type)), size);
}

std::string format_number(const Value& number, const FormatSpec& spec) {
  if (!is(number, kNumbers)) fail_type("format as a number", number);
  std::string digits = format_magnitude(number, spec);
  if (spec.grouping != 0) {
    if (spec.align == '=' || std::string_view("xXob").find(spec.type) != kNotFound) {
      fail("this format is not supported with grouping");
    }
    auto end =
        static_cast<std::size_t>(std::ranges::find_if_not(digits, is_digit) - digits.begin());
    while (end > 3) digits.insert(end -= 3, 1, spec.grouping);
  }
  std::string sign(spec.sign == '+' || spec.sign == ' ' ? 1 : 0, spec.sign);
  if (std::signbit(number.real()) && !std::isnan(number.real())) sign.assign(1, '-');
  if (spec.align != '=') return aligned(sign + digits, spec, '>');
  return sign + pad(digits, spec.width - std::ssize(sign), Side::kLeft, spec.fill);
}

std::string converted(const Value& value, char conversion) {
  std::string out;
  (conversion == 'r' ? append_repr : append_str)(out, value);
  return out;
}

/// Consumes what follows a `%` and its key.
std::string percent_field(std::string_view& rest, const Value& value) {
  FormatSpec spec{.align = '>'};
  bool zeros = false;
  while (const char flag = take_one_of(rest, "-+ 0")) {
    if (flag == '-') spec.align = '<';
    if (flag == '+' || (flag == ' ' && spec.sign == 0)) spec.sign = flag;
    zeros = zeros || flag == '0';
  }
  spec.width = take_number(rest);
  if (take_one_of(rest, ".")) spec.precision = take_number(rest);
  spec.type = take_one_of(rest, "srdiuxXoeEfFgG");
  if (spec.type == 0) fail("this % format is not supported");
  if (spec.type == 's' || spec.type == 'r') return format_string(converted(value, spec.type), spec);
  if (zeros && spec.align == '>') spec.fill = "0", spec.align = '=';
  if (spec.type == 'i' || spec.type == 'u') spec.type = 'd';
  const bool truncate =
      spec.type == 'd' && is(value, Kind::kFloat) && std::abs(value.real()) < 0x1p63;
  return format_number(truncate ? Value(static_cast<std::int64_t>(value.real())) : value, spec);
}

/// Python's format().
std::string brace_field(const Value& value, std::string_view rest) {
  if (rest.empty()) return converted(value, 's');
  FormatSpec spec;
  std::string_view after = rest.substr(text::character_size(rest[0]));
  const bool has_fill = (spec.align = take_one_of(after, "<>=^")) != 0;
  if (has_fill) {
    spec.fill = rest.substr(0, rest.size() - after.size() - 1);
    rest = after;
  } else {
    spec.align = take_one_of(rest, "<>=^");
  }
  spec.sign = take_one_of(rest, "+- ");
  if (!has_fill && take_one_of(rest, "0")) {
    spec.fill = "0";
    if (spec.align == 0 && !value.string()) spec.align = '=';
  }
  spec.width = take_number(rest);
  spec.grouping = take_one_of(rest, ",_");
  if (rest.size() > 1 && is_digit(rest[1]) && take_one_of(rest, ".")) {
    spec.precision = take_number(rest);
  }
  spec.type = take_one_of(rest, value.string() ? "s" : "dxXobeEfFgG%");
  if (!rest.empty() ||
      (value.string() && (spec.sign != 0 || spec.grouping != 0 || spec.align == '='))) {
    fail("this format is not supported for {}", type_name(value));
  }
  if (spec.type == 0 && is(value, kIntegers)) spec.type = 'd';
  return value.string() ? format_string(*value.string(), spec) : format_number(value, spec);
}

}  // namespace

std::string format_percent(std::string_view pattern, const Value& values) {
  spend_scan(pattern.size());
  auto unused = is(values, Kind::kTuple) ? std::span(values.as<List>()) : std::span(&values, 1);
  std::string out;
  for (std::size_t at = 0; (at = pattern.find('%')) != kNotFound;) {
    append(out, pattern.substr(0, at));
    pattern.remove_prefix(at + 1);
    if (take_one_of(pattern, "%")) {
      append(out, "%");
      continue;
    }
    if (take_one_of(pattern, "(")) {
      const std::string_view key = pattern.substr(0, pattern.find_first_of("()"));
      pattern.remove_prefix(key.size());
      const Value* value = find_entry(require_dict(values), key);
      if (!value || !take_one_of(pattern, ")")) fail("the format's key '{}' is missing", key);
      unused = {value, 1};
    }
    if (unused.empty()) fail("the format has too few arguments");
    append(out, percent_field(pattern, unused.front()));
    unused = unused.subspan(1);
  }
  // Python lets anything that could be a mapping go unused.
  if (!unused.empty() &&
      !is(values, kinds(Kind::kDict, Kind::kList, Kind::kRange, Kind::kUndefined))) {
    fail("the format has too many arguments");
  }
  append(out, pattern);
  return out;
}

std::string format_braces(std::string_view pattern, const List& values, const Dict& keywords) {
  spend_scan(pattern.size());
  std::string out;
  std::size_t automatic = 0;
  bool numbered = false;
  for (std::size_t at = 0; (at = pattern.find_first_of("{}")) != kNotFound;) {
    append(out, pattern.substr(0, at));
    const std::string_view brace = pattern.substr(at, 1);
    pattern.remove_prefix(at + 1);
    if (take_one_of(pattern, brace)) {
      append(out, brace);
      continue;
    }
    std::string_view field = pattern.substr(0, pattern.find_first_of("{}"));
    pattern.remove_prefix(field.size());
    const std::string_view name = field.substr(0, field.find_first_of("!:.["));
    field.remove_prefix(name.size());
    const char conversion =
        field.size() > 1 && take_one_of(field, "!") ? take_one_of(field, "rs") : '-';
    if (brace == "}" || !take_one_of(pattern, "}") || conversion == 0 ||
        !(field.empty() || take_one_of(field, ":"))) {
      fail("this format field is not supported");
    }
    const auto index = name.empty() ? automatic++ : parse_exact<std::size_t>(name);
    numbered = numbered || (index && !name.empty());
    if (numbered && automatic > 0) fail("the format mixes numbered and automatic fields");
    const Value* value = !index                   ? find_entry(keywords, name)
                         : *index < values.size() ? &values[*index]
                                                  : nullptr;
    if (!value) fail("the format's field {{{}}} has no argument", name);
    append(out,
           brace_field(conversion == '-' ? *value : Value(converted(*value, conversion)), field));
  }
  append(out, pattern);
  return out;
}

}  // namespace lockstep::jinja

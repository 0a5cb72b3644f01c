#pragma once

#include "value.h"

// Values as text.
namespace lockstep::jinja {

/// Python's str() and repr().
void append_str(std::string& out, const Value& value);
void append_repr(std::string& out, const Value& value);
/// A string is returned as it is.
Value to_str(const Value& value);
/// The escape filter.
Value escape_html(const Value& value);

struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<std::string> indent;
  std::string item_separator = ", ";
  std::string key_separator = ": ";
};
/// Python's json.dumps.
std::string dump_json(const Value& value, const JsonStyle& style);

/// `pattern % values`.
std::string format_percent(std::string_view pattern, const Value& values);
/// str.format.
std::string format_braces(std::string_view pattern, const List& values, const Dict& keywords);

}  // namespace lockstep::jinja

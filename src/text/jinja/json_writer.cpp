#include <cmath>

#include "operators.h"
#include "printing.h"
#include "str.h"

namespace lockstep::jinja {
namespace {

struct JsonWriter {
  const JsonStyle& style;
  std::string out;

  void write_escape(std::uint32_t c) {
    constexpr std::u32string_view kShort = U"\"\\\b\f\n\r\t";
    if (const std::size_t index = kShort.find(c); index != kNotFound) {
      append(out, std::string{'\\', "\"\\bfnrt"[index]});
    } else if (c < 0x10000) {
      append(out, fmt::format("\\u{:04x}", c));
    } else {
      write_escape(0xD800 + (c - 0x10000) / 0x400);
      write_escape(0xDC00 + c % 0x400);
    }
  }

  void write_string(std::string_view string) {
    spend_scan(string.size());
    out += '"';
    while (!string.empty()) {
      const auto special = std::ranges::find_if(string, [&](unsigned char c) {
        return c < ' ' || c == '"' || c == '\\' || (c >= 0x7F && style.ensure_ascii);
      });
      auto offset = static_cast<std::size_t>(special - string.begin());
      append(out, string.substr(0, offset));
      if (offset < string.size()) write_escape(text::next_character(string, offset));
      string.remove_prefix(offset);
    }
    out += '"';
  }

  void start_line(int level) {
    if (!style.indent) return;
    append(out, "\n");
    append(out, repeat(*style.indent, level));
  }

  template <class Items, class Write>
  void write_each(std::string_view brackets, const Items& items, int level, Write write_item) {
    append(out, brackets.substr(0, 1));
    for (const auto& item : items) {
      if (&item != items.data()) append(out, style.item_separator);
      start_line(level + 1);
      write_item(item);
    }
    if (!items.empty()) start_line(level);
    append(out, brackets.substr(1));
  }

  void write_dict(const Dict& entries, int level) {
    std::vector<std::pair<Value, const Value*>> pairs;
    for (const auto& [key, item] : entries) pairs.emplace_back(decode_key(key), &item);
    if (style.sort_keys) {
      std::ranges::stable_sort(pairs, sorts_before, [](const auto& pair) { return pair.first; });
    }
    write_each("{}", pairs, level, [&](const auto& pair) {
      write_string(pair.first.string() ? *pair.first.string() : pair.first.to_json());
      append(out, style.key_separator);
      write(*pair.second, level + 1);
    });
  }

  void write(const Value& value, int level) {
    const Descent descent;
    if (value.string()) return write_string(*value.string());
    if (value.dict()) return write_dict(*value.dict(), level);
    if (is(value, kArrays)) {
      return write_each("[]", value.as<List>(), level,
                        [&](const Value& item) { write(item, level + 1); });
    }
    if (value.is_none()) return append(out, "null");
    if (is(value, Kind::kBool)) return append(out, value.truthy() ? "true" : "false");
    if (!is(value, kNumbers | kinds(Kind::kBigInt))) fail_type("make JSON of", value);
    if (std::isnan(value.real())) return append(out, "NaN");
    if (std::isinf(value.real())) return append(out, value.real() < 0 ? "-Infinity" : "Infinity");
    append_repr(out, value);
  }
};

}  // namespace

std::string dump_json(const Value& value, const JsonStyle& style) {
  JsonWriter writer{style};
  writer.write(value, 0);
  return std::move(writer.out);
}

std::string Value::to_json() const { return dump_json(*this, {}); }

}  // namespace lockstep::jinja

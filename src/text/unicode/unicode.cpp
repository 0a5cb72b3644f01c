#include "unicode.h"

#include <utf8proc.h>

#include <array>
#include <vector>

#include "unicode_tables.h"

namespace lockstep::text {
namespace {

using CodePoints = std::vector<utf8proc_int32_t>;

// Combining marks from Unicode 17, which `tokenizers` does not join to the character before them.
constexpr auto kUnknownToGraphemes = std::to_array<char32_t>(
    {0x1ACF, 0x1ADD, 0x1AE0, 0x1AEB, 0x10EFA, 0x10EFB, 0x11B60, 0x11B67, 0x1E6E3, 0x1E6E3, 0x1E6E6,
     0x1E6E6, 0x1E6EE, 0x1E6EF, 0x1E6F5, 0x1E6F5});

utf8proc_int32_t code(char32_t character) { return static_cast<utf8proc_int32_t>(character); }

int combining_class(utf8proc_int32_t c) { return utf8proc_get_property(c)->combining_class; }

void append_decomposition(CodePoints& out, char32_t character, bool compatible) {
  std::array<utf8proc_int32_t, 18> parts{};  // U+FDFA has the longest.
  const auto options = static_cast<utf8proc_option_t>(
      compatible ? UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT : UTF8PROC_DECOMPOSE);
  const auto count =
      utf8proc_decompose_char(code(character), parts.data(), parts.size(), options, nullptr);
  out.insert(out.end(), parts.begin(), parts.begin() + count);
}

// utf8proc's own ordering takes quadratic time on a long run of marks.
void order_marks(CodePoints& points) {
  for (auto run = points.begin(); run != points.end();) {
    const auto end = std::ranges::find(run, points.end(), 0, combining_class);
    if (end - run > 1) std::ranges::stable_sort(run, end, {}, combining_class);
    run = end == run ? end + 1 : end;
  }
}

void flush_decomposed(std::string& out, CodePoints& points, bool compose) {
  order_marks(points);
  if (compose) {
    const auto options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
    points.resize(utf8proc_normalize_utf32(points.data(), std::ssize(points), options));
  }
  for (const utf8proc_int32_t point : points) append_character(out, point);
  points.clear();
}

/// How many bytes at the start of `bytes` could belong to one character.
std::size_t plausible_prefix(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes[0]);
  if (lead < 0xC2 || lead > 0xF4) return 0;
  const std::size_t limit = std::min(bytes.size(), character_size(bytes[0]));
  std::size_t size = 1;
  for (; size < limit; ++size) {
    std::string completed(bytes.substr(0, size + 1));
    completed.resize(character_size(bytes[0]), '\x80');
    if (!is_utf8(completed)) break;
  }
  return size;
}

}  // namespace

void append_character(std::string& text, char32_t character) {
  if (character < 0x80) return text.push_back(static_cast<char>(character));
  std::array<utf8proc_uint8_t, 4> bytes{};
  text.append(bytes.begin(), bytes.begin() + utf8proc_encode_char(code(character), bytes.data()));
}

void append_lowercase(std::string& text, char32_t character) {
  if (character == U'İ') {  // The one letter that becomes two.
    text += "i\u0307";
  } else {
    append_character(text, utf8proc_tolower(code(character)));
  }
}

bool is_numeric(char32_t character) {
  if (character < 0x80) return character >= '0' && character <= '9';
  const utf8proc_category_t category = utf8proc_category(code(character));
  return category >= UTF8PROC_CATEGORY_ND && category <= UTF8PROC_CATEGORY_NO;
}

std::string_view trim_left(std::string_view text) {
  for (std::size_t end = 0; !text.empty() && is_space(next_character(text, end)); end = 0) {
    text.remove_prefix(end);
  }
  return text;
}

std::string_view trim_right(std::string_view text) {
  while (!text.empty()) {
    const std::size_t last = character_start(text, text.size() - 1);
    if (std::size_t offset = last; !is_space(next_character(text, offset))) break;
    text = text.substr(0, last);
  }
  return text;
}

std::string to_normal_form(std::string_view text, NormalForm form) {
  if (std::ranges::all_of(text, is_ascii)) return std::string(text);
  const bool compose = form == NormalForm::kNfc || form == NormalForm::kNfkc;
  const bool compatible = form == NormalForm::kNfkc || form == NormalForm::kNfkd;
  std::string out;
  CodePoints pending;
  for (std::size_t offset = 0; offset < text.size();) {
    const char32_t character = next_character(text, offset);
    if (character < 0x80) {
      flush_decomposed(out, pending, compose);
      pending.push_back(code(character));
    } else if (in_ranges(kUnknownToNormalForms, character)) {
      flush_decomposed(out, pending, compose);
      append_character(out, character);
    } else {
      append_decomposition(pending, character, compatible);
    }
  }
  flush_decomposed(out, pending, compose);
  return out;
}

std::size_t grapheme_size(std::string_view text) {
  if (text.size() > 1 && is_ascii(text[0]) && is_ascii(text[1])) {
    return text.starts_with("\r\n") ? 2 : 1;
  }
  std::size_t offset = 0;
  const auto next = [&] {
    const char32_t character = next_character(text, offset);
    return in_ranges(kUnknownToGraphemes, character) ? 'a' : code(character);
  };
  utf8proc_int32_t state = 0;
  for (utf8proc_int32_t previous = next(); offset < text.size();) {
    const std::size_t size = offset;
    const utf8proc_int32_t current = next();
    if (utf8proc_grapheme_break_stateful(previous, current, &state)) return size;
    previous = current;
  }
  return text.size();
}

bool is_utf8(std::string_view bytes) {
  const auto* data = reinterpret_cast<const utf8proc_uint8_t*>(bytes.data());
  utf8proc_int32_t ignored = 0;
  for (std::ptrdiff_t offset = 0; offset < std::ssize(bytes);) {
    const auto size = data[offset] < 0x80
                          ? 1
                          : utf8proc_iterate(data + offset, std::ssize(bytes) - offset, &ignored);
    if (size < 0) return false;
    offset += size;
  }
  return true;
}

std::string repair_utf8(std::string_view bytes) {
  std::string out;
  while (!bytes.empty()) {
    const std::size_t size = std::max<std::size_t>(1, plausible_prefix(bytes));
    const std::string_view character = bytes.substr(0, size);
    out += is_utf8(character) ? character : "\uFFFD";
    bytes.remove_prefix(size);
  }
  return out;
}

}  // namespace lockstep::text

// Python uses Unicode's full case mappings (ß to SS, a final sigma), which utf8proc lacks.

#include <unicode/locid.h>
#include <unicode/stringoptions.h>
#include <unicode/uchar.h>
#include <unicode/unistr.h>

#include "lockstep/base/strings.h"
#include "str.h"

namespace lockstep::jinja {
namespace {

bool all_ascii(std::string_view string) {
  spend_scan(string.size());
  return std::ranges::all_of(string, text::is_ascii);
}

template <class Mapping>
std::string map_case(std::string_view string, Mapping mapping) {
  spend(8 + string.size());
  auto wide = icu::UnicodeString::fromUTF8({string.data(), static_cast<int>(string.size())});
  mapping(wide, icu::Locale::getRoot());
  std::string out;
  return wide.toUTF8String(out);
}

char ascii_upper(char c) { return c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c; }

}  // namespace

std::string to_upper(std::string_view string) {
  if (!all_ascii(string)) return map_case(string, [](auto& s, auto& root) { s.toUpper(root); });
  std::string out(string);
  std::ranges::transform(out, out.begin(), ascii_upper);
  return out;
}

std::string to_lower(std::string_view string) {
  if (all_ascii(string)) return ascii_lower(string);
  return map_case(string, [](auto& s, auto& root) { s.toLower(root); });
}

std::string capitalize(std::string_view string) {
  if (!all_ascii(string)) {
    return map_case(string, [](auto& s, auto& root) {
      s.toTitle(nullptr, root, U_TITLECASE_WHOLE_STRING | U_TITLECASE_NO_BREAK_ADJUSTMENT);
    });
  }
  std::string out = ascii_lower(string);
  if (!out.empty()) out[0] = ascii_upper(out[0]);
  return out;
}

std::string to_title(std::string_view string) {
  spend(string.size());
  std::string out;
  for (std::size_t start = 0, offset = 0; offset < string.size();) {
    const auto character = static_cast<UChar32>(text::next_character(string, offset));
    if (u_hasBinaryProperty(character, UCHAR_CASED) && offset < string.size()) continue;
    append(out, capitalize(string.substr(start, offset - start)));
    start = offset;
  }
  return out;
}

bool has_case(std::string_view string, bool upper) {
  spend(string.size());
  bool found = false;
  for (std::size_t offset = 0; offset < string.size();) {
    const auto character = static_cast<UChar32>(text::next_character(string, offset));
    if (!u_hasBinaryProperty(character, UCHAR_CASED)) continue;
    if (!u_hasBinaryProperty(character, upper ? UCHAR_UPPERCASE : UCHAR_LOWERCASE)) return false;
    found = true;
  }
  return found;
}

}  // namespace lockstep::jinja

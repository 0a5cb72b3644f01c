#include "utf8_check.h"

#include <simdjson.h>
#include <utf8proc.h>

#include "../strings/unicode.h"

namespace lockstep::data {
namespace {

/// Visits pieces that split no UTF-8 character. False as soon as `visit` is.
template <class Visit>
bool all_pieces(ByteSource& source, Visit visit) {
  std::string pending;
  while (source.read(pending)) {
    const std::size_t whole = whole_characters(pending);
    if (!visit(std::string_view(pending).substr(0, whole))) return false;
    pending.erase(0, whole);
  }
  return visit(pending);
}

/// In Windows-1252, a letter before closing punctuation (as in `groß«`) happens to be valid UTF-8.
bool may_be_by_chance(std::string_view character) {
  constexpr std::string_view kRareLetters = "\xC2\xC3\xE2";
  constexpr std::string_view kClosers = "\x85\x8B\x91\x92\x93\x94\x96\x97\x99\x9B\xA0\xAB\xAE\xBB";
  return kRareLetters.find(character[0]) == std::string_view::npos &&
         character.find_first_not_of(kClosers, 1) == std::string_view::npos;
}

}  // namespace

bool is_utf8(ByteSource source) {
  return all_pieces(source, [](std::string_view piece) { return simdjson::validate_utf8(piece); });
}

Utf8Survey survey_utf8(ByteSource source) {
  Utf8Survey survey;
  std::int64_t line = 1;
  char previous = 0;
  all_pieces(source, [&](std::string_view piece) {
    survey.bytes += piece.size();
    for (std::size_t at = 0; at < piece.size(); ++at) {
      const char c = piece[at];
      if (c == '\r' || (c == '\n' && previous != '\r')) ++line;
      previous = c;
      if (static_cast<unsigned char>(c) < 0x80) continue;
      utf8proc_int32_t code = 0;
      const auto length = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(&piece[at]),
                                           std::ssize(piece.substr(at)), &code);
      if (length > 0) {
        if (survey.first_utf8_line == 0 && !may_be_by_chance(piece.substr(at, length))) {
          survey.first_utf8_line = line;
        }
        at += length - 1;
      } else if (survey.invalid_bytes++ == 0) {
        survey.first_invalid_line = line;
        survey.sample = piece;
      }
    }
    return true;
  });
  return survey;
}

}  // namespace lockstep::data

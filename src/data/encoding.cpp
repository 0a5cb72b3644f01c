#include "encoding.h"

#include <simdjson.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "byte_source.h"
#include "input_error.h"
#include "lockstep/base/strings.h"
#include "text_utils.h"

namespace lockstep::data {
namespace {

using namespace std::string_view_literals;

struct Signature {
  std::string_view start;
  std::string_view meaning;
};

constexpr std::array kByteOrderMarks = {
    Signature{"\xEF\xBB\xBF", kUtf8},        Signature{"\xFF\xFE\0\0"sv, "UTF-32LE"},
    Signature{"\0\0\xFE\xFF"sv, "UTF-32BE"}, Signature{"\xFF\xFE", "UTF-16LE"},
    Signature{"\xFE\xFF", "UTF-16BE"},
};

constexpr std::string_view kParquet =
    "a Parquet file; convert it with pandas: "
    "read_parquet(path).to_json('data.jsonl', orient='records', lines=True)";
constexpr std::string_view kArrow =
    "an Arrow file; convert it with datasets: to_json('data.jsonl')";

constexpr std::array kOtherFormats = {
    Signature{"PAR1\x15", kParquet},
    Signature{"ARROW1\0"sv, kArrow},
    Signature{"\xFF\xFF\xFF\xFF", kArrow},
    Signature{"PK\x03\x04",
              "an Excel workbook, a Word document or a zip archive; save a workbook as "
              "'CSV UTF-8' and a document as plain text, or unpack the archive"},
    Signature{"\xD0\xCF\x11\xE0",
              "an Excel workbook or a Word document; save it as 'CSV UTF-8' or as plain text"},
    Signature{"{\\rtf1", "a Rich Text document; save it as plain text"},
    Signature{"SQLite format 3\0"sv, "an SQLite database; export its table as CSV"},
    Signature{"\x1F\x8B\x08", "compressed with gzip twice; unpack it once"},
    Signature{"%PDF-", "a PDF document; extract its text, for example with pdftotext"},
    Signature{"\x28\xB5\x2F\xFD", "compressed with zstd; unpack it, or compress it with gzip"},
    Signature{"\xFD\x37zXZ", "compressed with xz; unpack it, or compress it with gzip"},
    Signature{"BZh91AY&SY", "compressed with bzip2; unpack it, or compress it with gzip"},
    Signature{"version https://git-lfs", "a Git LFS pointer, not the data; run `git lfs pull`"},
};

std::string read_head(const fs::path& path) {
  std::string head;
  ByteSource(path, no_heartbeat).read(head);
  return head;
}

std::string_view meaning_of(std::string_view head, std::span<const Signature> signatures) {
  for (const Signature& signature : signatures) {
    if (head.starts_with(signature.start)) return signature.meaning;
  }
  return {};
}

/// UTF-16 without a mark shows in the zero bytes of its ASCII characters, all on one side.
std::string_view unmarked_utf16(std::string_view head) {
  std::array<std::size_t, 2> zeros{};
  for (std::size_t i = 0; i < head.size(); ++i) zeros.at(i % 2) += head[i] == 0 ? 1 : 0;
  const auto [fewer, more] = std::ranges::minmax(zeros);
  if (more < 2 || more * 8 < head.size() || fewer * 8 > more) return {};
  return zeros[1] > zeros[0] ? "UTF-16LE" : "UTF-16BE";
}

void refuse_other_formats(const fs::path& path, std::string_view head) {
  constexpr std::size_t kTarMagicOffset = 257;
  std::string_view what = meaning_of(head, kOtherFormats);
  if (head.size() > kTarMagicOffset && head[kTarMagicOffset - 1] == 0 &&
      head.substr(kTarMagicOffset).starts_with("ustar")) {
    what = "a tar archive; unpack it";
  }
  if (!what.empty()) throw InputError("{} is {}", path.string(), what);
  // A failed download would otherwise be trained on as text.
  const std::string extension = ascii_lower(path.extension().string());
  if (extension == ".parquet" || extension == ".xlsx") {
    throw InputError("{} is not what its name says, but starts with {}; download it again",
                     path.string(), excerpt(head));
  }
}

/// Python's spellings, which users know, in iconv's.
std::string iconv_name(const std::string& requested, std::string_view head) {
  std::string plain = ascii_lower(requested);
  std::erase_if(plain, [](char c) { return c == '-' || c == '_'; });
  if (plain == "utf8" || plain == "utf8sig") return std::string(kUtf8);
  if (plain == "latin1" || plain == "iso88591") return "ISO-8859-1";
  if (plain == "utf16be" || (plain == "utf16" && unmarked_utf16(head) == "UTF-16BE")) {
    return "UTF-16BE";
  }
  if (plain == "utf16le" || plain == "utf16") return "UTF-16LE";
  if (plain == "macroman") return "MACINTOSH";
  if (plain == "shiftjis") return "SHIFT_JIS";
  std::string name = requested;
  std::ranges::replace(name, '_', '-');
  return name;
}

/// In Windows-1252, a letter before closing punctuation (as in `groß«`) happens to be valid UTF-8.
bool may_be_windows_1252(std::string_view character) {
  constexpr std::string_view kRareLetters = "\xC2\xC3\xE2";
  constexpr std::string_view kClosers = "\x85\x8B\x91\x92\x93\x94\x96\x97\x99\x9B\xA0\xAB\xAE\xBB";
  return kRareLetters.find(character[0]) == std::string_view::npos &&
         character.find_first_not_of(kClosers, 1) == std::string_view::npos;
}

/// What a file's bytes say about its encoding. A line number of 0 means that there is none.
struct Survey {
  std::int64_t line = 1;
  std::int64_t first_utf8_line = 0;
  std::int64_t first_invalid_line = 0;
  std::size_t bytes = 0;
  std::size_t invalid_bytes = 0;
  bool fits_windows_1252 = true;
  char previous = 0;

  void add(std::string_view text) {
    bytes += text.size();
    for (std::size_t at = 0; at < text.size();) {
      const char c = text[at];
      if (c == '\r' || (c == '\n' && previous != '\r')) ++line;
      previous = c;
      at += static_cast<unsigned char>(c) < 0x80 ? 1 : add_character(text.substr(at));
    }
  }

  std::size_t add_character(std::string_view text) {
    utf8proc_int32_t code = 0;
    const auto length = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                                         std::ssize(text), &code);
    if (length > 0) {
      if (first_utf8_line == 0 && !may_be_windows_1252(text.substr(0, length))) {
        first_utf8_line = line;
      }
      return length;
    }
    if (invalid_bytes++ == 0) first_invalid_line = line;
    if ("\x81\x8D\x8F\x90\x9D"sv.find(text[0]) != std::string_view::npos) fits_windows_1252 = false;
    return 1;
  }
};

/// Visits pieces that split no UTF-8 character. False as soon as `visit` is.
template <class Visit>
bool all_pieces(const fs::path& path, const Heartbeat& heartbeat, Visit visit) {
  ByteSource source(path, heartbeat);
  std::string pending;
  while (source.read(pending)) {
    const std::size_t whole = whole_characters(pending);
    if (!visit(std::string_view(pending).substr(0, whole))) return false;
    pending.erase(0, whole);
  }
  return visit(pending);
}

bool is_utf8(std::string_view text) { return simdjson::validate_utf8(text); }

Survey survey_of(const fs::path& path, const Heartbeat& heartbeat) {
  Survey survey;
  all_pieces(path, heartbeat, [&](std::string_view piece) {
    survey.add(piece);
    return true;
  });
  return survey;
}

/// The encoding of a file that is not valid UTF-8.
std::string guess_legacy_encoding(const fs::path& path, const Survey& survey, Notes& notes) {
  if (survey.first_utf8_line != 0) {
    fail_at(path, survey.first_invalid_line,
            "this is not valid UTF-8, but line {} is; if the file mixes encodings, save it as "
            "UTF-8, and if it has another one, set `encoding`",
            survey.first_utf8_line);
  }
  // Western languages have far fewer accents than this.
  if (survey.invalid_bytes > 20 && survey.invalid_bytes * 3 > survey.bytes) {
    fail_at(path, survey.first_invalid_line,
            "this is neither UTF-8 nor Western European text; set `encoding`, for example to "
            "windows-1251, gb18030 or shift_jis");
  }
  notes.push_back(fmt::format(
      "line {} is not UTF-8, so the file is read as {}; set `encoding` if it is something else",
      survey.first_invalid_line,
      survey.fits_windows_1252 ? "Windows-1252 (which covers Latin-1)" : "Latin-1"));
  return survey.fits_windows_1252 ? "WINDOWS-1252" : "ISO-8859-1";
}

std::string stated_encoding(std::string_view head, const std::string& requested) {
  const std::string_view marked = meaning_of(head, kByteOrderMarks);
  if (!marked.empty()) return std::string(marked);
  return requested.empty() ? std::string(unmarked_utf16(head)) : iconv_name(requested, head);
}

}  // namespace

TextFile identify_text(const fs::path& path, const std::string& requested,
                       const Heartbeat& heartbeat, Notes& notes) {
  const std::string head = read_head(path);
  refuse_other_formats(path, head);
  const std::string stated = stated_encoding(head, requested);
  if (!stated.empty() && stated != kUtf8) {
    // Bad gzip data shows in this quick pass, as it does for UTF-8, not after hours of tokenizing.
    all_pieces(path, heartbeat, [](std::string_view) { return true; });
    return {path, stated, heartbeat};
  }

  if (all_pieces(path, heartbeat, is_utf8)) return {path, std::string(kUtf8), heartbeat};
  if (head.find('\0') != std::string::npos) {
    throw InputError("{} is not a text file; if it is UTF-16, set `encoding`", path.string());
  }
  const Survey survey = survey_of(path, heartbeat);
  if (stated == kUtf8) {
    fail_at(path, survey.first_invalid_line,
            "this is not valid UTF-8, which `encoding` or the file's byte-order mark says it is");
  }
  return {path, guess_legacy_encoding(path, survey, notes), heartbeat};
}

TextFile glance_at_text(const fs::path& path) {
  const std::string stated = stated_encoding(read_head(path), "");
  return {path, stated.empty() ? std::string(kUtf8) : stated};
}

}  // namespace lockstep::data

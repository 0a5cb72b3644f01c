#include "encoding.h"

#include <algorithm>

#include "byte_source.h"
#include "input_error.h"
#include "other_formats.h"
#include "utf8_check.h"

namespace lockstep::data {
namespace {

std::string read_head(const fs::path& path) {
  std::string head;
  ByteSource(path, no_heartbeat).read(head);
  return head;
}

std::string stated_encoding(std::string_view head, const std::string& requested) {
  if (std::string marked = marked_encoding(head); !marked.empty()) return marked;
  std::string named = named_encoding(requested);
  if (!named.empty() && named != "UTF-16") return named;
  // No warning follows, so neither binary data nor UTF-8 with a stray zero byte may pass: there is
  // a Latin-1 character for every eight bytes, and hardly a NUL.
  std::string unmarked = unmarked_encoding(head, [&](std::string_view text) {
    const auto latin = std::ranges::count_if(
        text, [](unsigned char c) { return c < 0x80 || c == 0xC2 || c == 0xC3; });
    return latin >= 2 && latin * 8 >= std::ssize(head) && std::ranges::count(text, 0) * 8 <= latin;
  });
  if (named.empty()) return unmarked;
  return unmarked == "UTF-16BE" ? unmarked : "UTF-16LE";
}

bool decodes_as(const std::string& encoding, ByteSource source) {
  Decoder decoder(encoding);
  for (std::string bytes, text; source.read(bytes); text.clear()) {
    if (!decoder.decode(bytes, text)) return false;
  }
  return true;
}

/// For a file that is not UTF-8. The detector only advises, so that tokens never depend on it.
std::string assume_western(const fs::path& path, const Utf8Survey& survey, ByteSource source,
                           Notes& notes) {
  const std::string likely = likely_encoding(survey.sample);
  const bool other =
      !likely.empty() && likely != kUtf8 && likely != "ISO-8859-1" && likely != "windows-1252";
  const std::string advice = other ? fmt::format(" (it may be {})", likely) : "";
  if (survey.first_utf8_line != 0) {
    fail_at(path, survey.first_invalid_line,
            "this is not valid UTF-8, but line {} is; if the file mixes encodings, save it as "
            "UTF-8, and if it has another one{}, set `encoding`",
            survey.first_utf8_line, advice);
  }
  // Western languages have far fewer accents than this.
  if (survey.invalid_bytes > 20 && survey.invalid_bytes * 3 > survey.bytes) {
    fail_at(path, survey.first_invalid_line,
            "this is neither UTF-8 nor Western European text{}; set `encoding`, for example to "
            "windows-1251, gb18030 or shift_jis",
            advice);
  }
  const bool windows = decodes_as("WINDOWS-1252", std::move(source));
  notes.push_back(fmt::format(
      "line {} is not UTF-8, so the file is read as {}; set `encoding` if it is something else{}",
      survey.first_invalid_line, windows ? "Windows-1252 (which covers Latin-1)" : "Latin-1",
      advice));
  return windows ? "WINDOWS-1252" : "ISO-8859-1";
}

}  // namespace

TextFile identify_text(const fs::path& path, const std::string& requested,
                       const Heartbeat& heartbeat, Notes& notes, const std::string& digest) {
  const auto open = [&] { return ByteSource(path, heartbeat, digest); };
  const std::string head = read_head(path);
  refuse_other_formats(path, head);
  const std::string stated = stated_encoding(head, requested);
  if (!stated.empty() && stated != kUtf8) {
    // Bad compressed data shows in this quick pass, as it does for UTF-8, not after hours of
    // tokenizing.
    ByteSource source = open();
    for (std::string piece; source.read(piece);) piece.clear();
    return {path, stated, heartbeat, digest};
  }

  const bool zero_bytes = head.find('\0') != std::string::npos;
  if (is_utf8(open())) {
    // Russian in UTF-16, for one, is valid UTF-8.
    if (zero_bytes && stated.empty()) {
      notes.emplace_back("it has zero bytes and is read as UTF-8; if it is UTF-16, set `encoding`");
    }
    return {path, std::string(kUtf8), heartbeat, digest};
  }
  if (zero_bytes) {
    throw InputError("{} is not a text file; if it is UTF-16, set `encoding`", path.string());
  }
  const Utf8Survey survey = survey_utf8(open());
  if (stated == kUtf8) {
    fail_at(path, survey.first_invalid_line,
            "this is not valid UTF-8, which `encoding` or the file's byte-order mark says it is");
  }
  return {path, assume_western(path, survey, open(), notes), heartbeat, digest};
}

TextFile detect_encoding_from_head(const fs::path& path) {
  const std::string head = read_head(path);
  refuse_other_formats(path, head);
  const std::string stated = stated_encoding(head, "");
  return {path, stated.empty() ? std::string(kUtf8) : stated};
}

}  // namespace lockstep::data

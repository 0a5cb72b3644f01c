#include "lockstep/base/detail/decoding.h"

#include <iconv.h>
#include <unicode/ucnv.h>
#include <unicode/ucsdet.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <span>
#include <vector>

#include "lockstep/base/error.h"

namespace lockstep {
namespace {

using Converter = std::unique_ptr<void, void (*)(void*)>;

/// Null for an unknown encoding.
Converter open_converter(const std::string& encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding.c_str());
  return {reinterpret_cast<std::intptr_t>(converter) == -1 ? nullptr : converter,
          [](void* opened) { iconv_close(static_cast<iconv_t>(opened)); }};
}

std::int32_t length_of(std::string_view sample) {
  return static_cast<std::int32_t>(std::min<std::size_t>(sample.size(), INT32_MAX));
}

bool is_wide(std::string_view encoding) {
  return encoding.starts_with("UTF-16") || encoding.starts_with("UTF-32");
}

bool is_single_byte(const char* encoding) {
  UErrorCode status = U_ZERO_ERROR;
  const icu::LocalUConverterPointer converter(ucnv_open(encoding, &status));
  return converter.isValid() && ucnv_getMaxCharSize(converter.getAlias()) == 1;
}

/// The likeliest first. Confidence goes from 1 to 100.
std::vector<std::string> detect(std::string_view sample, int least_confidence) {
  UErrorCode status = U_ZERO_ERROR;
  const icu::LocalUCharsetDetectorPointer detector(ucsdet_open(&status));
  ucsdet_setText(detector.getAlias(), std::to_address(sample.begin()), length_of(sample), &status);
  std::int32_t count = 0;
  const UCharsetMatch** matches = ucsdet_detectAll(detector.getAlias(), &count, &status);
  std::vector<std::string> encodings;
  for (const UCharsetMatch* match : std::span(matches, count)) {
    if (ucsdet_getConfidence(match, &status) < least_confidence) break;
    encodings.emplace_back(ucsdet_getName(match, &status));
  }
  return encodings;
}

}  // namespace

Decoder::Decoder(const std::string& encoding) : converter_(open_converter(encoding)) {
  if (!converter_) {
    throw InputError("encoding: '{}' is not known; `iconv -l` lists the names", encoding);
  }
}

bool Decoder::decode(std::string& bytes, std::string& text) {
  std::size_t in_left = bytes.size();
  std::size_t out_left = (bytes.size() * 4) + 16;
  text.resize(text.size() + out_left);
  char* in = bytes.data();
  char* out = text.data() + text.size() - out_left;
  const std::size_t result =
      iconv(static_cast<iconv_t>(converter_.get()), &in, &in_left, &out, &out_left);
  // EINVAL: the last character continues in the next piece.
  const bool valid = result != static_cast<std::size_t>(-1) || errno == EINVAL;
  text.resize(text.size() - out_left);
  bytes.erase(0, bytes.size() - in_left);
  return valid;
}

std::string marked_encoding(std::string_view head) {
  UErrorCode status = U_ZERO_ERROR;
  const char* name =
      ucnv_detectUnicodeSignature(std::to_address(head.begin()), length_of(head), nullptr, &status);
  // The marks of other encodings, such as UTF-7's `+/v8`, may be ordinary text.
  return name != nullptr && (name == kUtf8 || is_wide(name)) ? name : "";
}

std::string unmarked_encoding(std::string_view head,
                              const std::function<bool(std::string_view)>& plausible) {
  if (head.find('\0') == std::string_view::npos) return {};
  for (const std::string& encoding : detect(head, 1)) {
    if (!is_wide(encoding)) continue;
    std::string bytes(head);
    std::string text;
    Decoder(encoding).decode(bytes, text);
    if (!text.empty() && plausible(text)) return encoding;
  }
  return {};
}

std::string named_encoding(std::string_view name) {
  std::string spelling(name);
  std::ranges::replace(spelling, '_', '-');
  // Letter case and punctuation aside.
  const auto spells = [&](const char* other) {
    return ucnv_compareNames(spelling.c_str(), other) == 0;
  };
  if (spells("utf-8") || spells("utf-8-sig")) return std::string(kUtf8);
  if (spells("utf-16")) return "UTF-16";
  if (spelling.empty() || open_converter(spelling)) return spelling;
  UErrorCode status = U_ZERO_ERROR;
  const char* standard = ucnv_getStandardName(spelling.c_str(), "IANA", &status);
  // ICU takes related multi-byte encodings for one, such as ms932 and Shift_JIS.
  const bool same = standard != nullptr && (spells(standard) || is_single_byte(standard));
  return same && open_converter(standard) ? standard : spelling;
}

std::string likely_encoding(std::string_view sample) {
  // Any bytes that are merely valid in an encoding score 10.
  const std::vector<std::string> encodings = detect(sample, 20);
  return encodings.empty() || !open_converter(encodings[0]) ? "" : encodings[0];
}

}  // namespace lockstep

#include "normalizer.h"

#include <array>
#include <vector>

#include "../files/file_limits.h"
#include "../unicode/unicode.h"
#include "../unicode/unicode_tables.h"
#include "charsmap.h"
#include "pattern.h"

namespace lockstep::text {
namespace {

// BERT's list of Chinese characters, as `tokenizers` has it.
constexpr auto kIdeographs =
    std::to_array<char32_t>({0x3400, 0x4DBF, 0x4E00, 0x9FFF, 0xF900, 0xFAFF, 0x20000, 0x2A6DF,
                             0x2A700, 0x2B81F, 0x2B920, 0x2CEAF, 0x2F800, 0x2FA1F});

/// Rebuilds `text` by calling `append(out, character)` for each character.
template <class Append>
std::string map_characters(std::string_view text, Append append) {
  std::string out;
  out.reserve(text.size());
  for (std::size_t offset = 0; offset < text.size();) append(out, next_character(text, offset));
  return out;
}

constexpr bool is_printable_ascii(char32_t c) { return c >= ' ' && c <= '~'; }

class BertNormalizer {
 public:
  explicit BertNormalizer(const Spec& spec)
      : clean_(spec["clean_text"].flag_or(true)),
        space_ideographs_(spec["handle_chinese_chars"].flag_or(true)),
        lowercase_(spec["lowercase"].flag_or(true)),
        strip_accents_(spec["strip_accents"].flag_or(lowercase_)) {}

  std::string operator()(std::string_view text) const {
    std::string result = map_characters(text, [&](std::string& out, char32_t c) { clean(out, c); });
    if (strip_accents_) result = to_normal_form(result, NormalForm::kNfd);
    return map_characters(result, [&](std::string& out, char32_t c) { fold(out, c); });
  }

 private:
  void clean(std::string& out, char32_t c) const {
    if (is_printable_ascii(c)) return out.push_back(static_cast<char>(c));
    if (clean_ && in_ranges(kControls, c)) return;
    const bool spaced = space_ideographs_ && in_ranges(kIdeographs, c);
    if (spaced) out += ' ';
    append_character(out, clean_ && is_space(c) ? U' ' : c);
    if (spaced) out += ' ';
  }

  void fold(std::string& out, char32_t c) const {
    if (strip_accents_ && !is_printable_ascii(c) && in_ranges(kAccents, c)) return;
    lowercase_ ? append_lowercase(out, c) : append_character(out, c);
  }

  bool clean_;
  bool space_ideographs_;
  bool lowercase_;
  bool strip_accents_;
};

Normalizer make_prepend(const Spec& spec) {
  return [prefix = spec["prepend"].text()](std::string_view text) {
    return text.empty() ? std::string() : std::string(prefix).append(text);
  };
}

Normalizer make_strip(const Spec& spec) {
  return [left = spec["strip_left"].flag_or(true),
          right = spec["strip_right"].flag_or(true)](std::string_view text) {
    if (left) text = trim_left(text);
    return std::string(right ? trim_right(text) : text);
  };
}

Normalizer make_normal_form(NormalForm form) {
  return [form](std::string_view text) { return to_normal_form(text, form); };
}

Normalizer make_precompiled(const Spec& spec) {
  return [map = Charsmap(spec["precompiled_charsmap"])](std::string_view text) {
    return map.apply(text);
  };
}

Normalizer make_normalizer_step(const Spec& spec) {
  const std::string type = spec["type"].text();
  if (type == "Prepend") return make_prepend(spec);
  if (type == "BertNormalizer") return BertNormalizer(spec);
  if (type == "Precompiled") return make_precompiled(spec);
  if (type == "Replace") return make_replace(spec);
  if (type == "Strip") return make_strip(spec);
  if (type == "NFC") return make_normal_form(NormalForm::kNfc);
  if (type == "NFD") return make_normal_form(NormalForm::kNfd);
  if (type == "NFKC") return make_normal_form(NormalForm::kNfkc);
  if (type == "NFKD") return make_normal_form(NormalForm::kNfkd);
  if (type == "Lowercase") {
    return [](std::string_view text) { return map_characters(text, append_lowercase); };
  }
  spec["type"].refuse();
}

}  // namespace

Normalizer make_replace(const Spec& spec) {
  return [spec, pattern = Pattern::from_spec(spec["pattern"]),
          content = spec["content"].text()](std::string_view text) {
    std::string out;
    std::size_t done = 0;
    pattern.for_each_match(text, [&](std::size_t begin, std::size_t end) {
      out.append(text.substr(done, begin - done)).append(content);
      if (out.size() > max_grown_size(text.size())) spec.fail(kGrowsTooMuch);
      done = end;
    });
    out.append(text.substr(done));
    return out;
  };
}

Normalizer make_normalizer(const Spec& spec) {
  std::vector<Normalizer> steps;
  for (const Spec& step : spec.steps("normalizers")) steps.push_back(make_normalizer_step(step));
  return [spec, steps = std::move(steps)](std::string_view text) {
    std::string result(text);
    for (const Normalizer& step : steps) {
      result = step(result);
      if (result.size() > max_grown_size(text.size())) spec.fail(kGrowsTooMuch);
    }
    return result;
  };
}

}  // namespace lockstep::text

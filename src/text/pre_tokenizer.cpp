#include "pre_tokenizer.h"

#include <cctype>
#include <string>

#include "byte_level.h"
#include "pattern.h"
#include "unicode.h"
#include "unicode_tables.h"

namespace lockstep::text {
namespace {

constexpr std::string_view kGpt2Words =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

/// Hands out a text from left to right in pieces, skipping the empty ones.
class Cutter {
 public:
  Cutter(std::string_view text, const OnWord& on_word) : text_(text), on_word_(on_word) {}

  void emit_until(std::size_t end) {
    if (end > done_) on_word_(text_.substr(done_, end - done_));
    done_ = end;
  }
  void drop_until(std::size_t end) { done_ = end; }

 private:
  std::string_view text_;
  const OnWord& on_word_;
  std::size_t done_ = 0;
};

void keep_whole(std::string_view text, const OnWord& on_word) { on_word(text); }

bool is_punctuation(char32_t c) {
  return c < 0x80 ? c > ' ' && c <= '~' && std::isalnum(static_cast<int>(c)) == 0
                  : in_ranges(kPunctuation, c);
}

PreTokenizer split_at_spaces(bool isolate_punctuation) {
  return [isolate_punctuation](std::string_view text, const OnWord& on_word) {
    Cutter cutter(text, on_word);
    for (std::size_t end = 0; end < text.size();) {
      const std::size_t begin = end;
      const char32_t character = next_character(text, end);
      if (is_space(character)) {
        cutter.emit_until(begin);
        cutter.drop_until(end);
      } else if (isolate_punctuation && is_punctuation(character)) {
        cutter.emit_until(begin);
        cutter.emit_until(end);
      }
    }
    cutter.emit_until(text.size());
  };
}

PreTokenizer split_by_pattern(Pattern pattern, bool keep_matches, bool keep_gaps) {
  return [=, pattern = std::move(pattern)](std::string_view text, const OnWord& on_word) {
    Cutter cutter(text, on_word);
    pattern.for_each_match(text, [&](std::size_t begin, std::size_t end) {
      keep_gaps ? cutter.emit_until(begin) : cutter.drop_until(begin);
      keep_matches ? cutter.emit_until(end) : cutter.drop_until(end);
    });
    if (keep_gaps) cutter.emit_until(text.size());
  };
}

PreTokenizer make_split(const Spec& spec) {
  const std::string behavior = spec["behavior"].text();
  const bool isolated = behavior == "Isolated";
  if (!isolated && behavior != "Removed") spec["behavior"].refuse();
  const bool invert = spec["invert"].flag_or(false);
  return split_by_pattern(Pattern::from_spec(spec["pattern"]), isolated || invert,
                          isolated || !invert);
}

PreTokenizer make_whitespace() {
  const std::string word(kWordCharacters);
  return split_by_pattern(Pattern("[" + word + "]+|[^" + word + "\\s]+"), true, false);
}

PreTokenizer make_byte_level(const Spec& spec) {
  const bool add_space = spec["add_prefix_space"].flag_or(true);
  PreTokenizer split = keep_whole;
  if (spec["use_regex"].flag_or(true)) split = split_by_pattern(Pattern(kGpt2Words), true, true);
  return [add_space, split = std::move(split)](std::string_view text, const OnWord& on_word) {
    std::string spaced;
    if (add_space && !text.starts_with(' ')) text = spaced.append(" ").append(text);
    std::string letters;
    split(text, [&](std::string_view word) {
      letters.clear();
      append_byte_letters(letters, word);
      on_word(letters);
    });
  };
}

bool metaspace_prepends(const Spec& spec) {
  const bool old_setting = spec["add_prefix_space"].flag_or(true);
  const std::string scheme = spec["prepend_scheme"].text_or(old_setting ? "always" : "never");
  if (scheme != "always" && scheme != "never") spec["prepend_scheme"].refuse();
  return scheme == "always";
}

PreTokenizer make_metaspace(const Spec& spec) {
  const std::string mark = spec["replacement"].text();
  if (mark.empty() || mark.size() != character_size(mark[0])) {
    spec["replacement"].fail("expected one character");
  }
  return [mark, prepend = metaspace_prepends(spec), split = spec["split"].flag_or(true)](
             std::string_view text, const OnWord& on_word) {
    std::string marked;
    if (prepend && !text.starts_with(' ') && !text.starts_with(mark)) marked = mark;
    for (const char byte : text) byte == ' ' ? marked += mark : marked += byte;
    Cutter cutter(marked, on_word);
    for (std::size_t at = marked.find(mark); split && at != std::string::npos;
         at = marked.find(mark, at + 1)) {
      cutter.emit_until(at);
    }
    cutter.emit_until(marked.size());
  };
}

PreTokenizer make_sequence(const Spec& spec) {
  constexpr std::size_t kMaxSteps = 64;  // Each step is a stack frame.
  const std::vector<Spec> steps = spec["pretokenizers"].items();
  if (steps.size() > kMaxSteps) spec["pretokenizers"].fail("too many steps");
  PreTokenizer chain = keep_whole;
  for (const Spec& step : steps) {
    chain = [before = std::move(chain), after = make_pre_tokenizer(step)](std::string_view text,
                                                                          const OnWord& on_word) {
      before(text, [&](std::string_view word) { after(word, on_word); });
    };
  }
  return chain;
}

}  // namespace

PreTokenizer make_pre_tokenizer(const Spec& spec) {
  if (spec.is_null()) return keep_whole;
  const std::string type = spec["type"].text();
  if (type == "Sequence") return make_sequence(spec);
  if (type == "ByteLevel") return make_byte_level(spec);
  if (type == "BertPreTokenizer") return split_at_spaces(true);
  if (type == "WhitespaceSplit") return split_at_spaces(false);
  if (type == "Whitespace") return make_whitespace();
  if (type == "Metaspace") return make_metaspace(spec);
  if (type == "Split") return make_split(spec);
  spec["type"].refuse();
}

}  // namespace lockstep::text

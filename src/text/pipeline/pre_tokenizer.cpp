#include "pre_tokenizer.h"

#include <cctype>
#include <span>
#include <string>

#include "../files/file_limits.h"
#include "../unicode/unicode.h"
#include "../unicode/unicode_tables.h"
#include "byte_level.h"
#include "pattern.h"

namespace lockstep::text {
namespace {

constexpr std::string_view kGpt2Pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

/// Emits consecutive pieces of a text as words, skipping the empty ones.
class WordEmitter {
 public:
  WordEmitter(std::string_view text, const OnWord& on_word) : text_(text), on_word_(on_word) {}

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
    WordEmitter emitter(text, on_word);
    for (std::size_t end = 0; end < text.size();) {
      const std::size_t begin = end;
      const char32_t character = next_character(text, end);
      if (is_space(character)) {
        emitter.emit_until(begin);
        emitter.drop_until(end);
      } else if (isolate_punctuation && is_punctuation(character)) {
        emitter.emit_until(begin);
        emitter.emit_until(end);
      }
    }
    emitter.emit_until(text.size());
  };
}

PreTokenizer split_by_pattern(Pattern pattern, bool keep_matches, bool keep_gaps) {
  return [=, pattern = std::move(pattern)](std::string_view text, const OnWord& on_word) {
    WordEmitter emitter(text, on_word);
    pattern.for_each_match(text, [&](std::size_t begin, std::size_t end) {
      keep_gaps ? emitter.emit_until(begin) : emitter.drop_until(begin);
      keep_matches ? emitter.emit_until(end) : emitter.drop_until(end);
    });
    if (keep_gaps) emitter.emit_until(text.size());
  };
}

PreTokenizer split_after(Pattern pattern) {
  return [pattern = std::move(pattern)](std::string_view text, const OnWord& on_word) {
    WordEmitter emitter(text, on_word);
    pattern.for_each_match(
        text, [&](std::size_t /*begin*/, std::size_t end) { emitter.emit_until(end); });
    emitter.emit_until(text.size());
  };
}

PreTokenizer make_split(const Spec& spec) {
  const std::string behavior = spec["behavior"].text();
  const bool isolated = behavior == "Isolated";
  const bool invert = spec["invert"].flag_or(false);
  if (behavior == "MergedWithPrevious" && !invert)
    return split_after(Pattern::from_spec(spec["pattern"]));
  if (!isolated && behavior != "Removed") spec["behavior"].refuse();
  return split_by_pattern(Pattern::from_spec(spec["pattern"]), isolated || invert,
                          isolated || !invert);
}

PreTokenizer make_whitespace() {
  const std::string word(kWordCharacters);
  return split_by_pattern(Pattern("[" + word + "]+|[^" + word + "\\s]+"), true, false);
}

PreTokenizer make_digits(const Spec& spec) {
  return [each_alone = spec["individual_digits"].flag_or(false)](std::string_view text,
                                                                 const OnWord& on_word) {
    WordEmitter emitter(text, on_word);
    bool after_digit = false;
    for (std::size_t end = 0; end < text.size();) {
      const std::size_t begin = end;
      const bool digit = is_numeric(next_character(text, end));
      if (digit != after_digit || (digit && each_alone)) emitter.emit_until(begin);
      after_digit = digit;
    }
    emitter.emit_until(text.size());
  };
}

PreTokenizer make_byte_level(const Spec& spec) {
  const bool add_space = spec["add_prefix_space"].flag_or(true);
  PreTokenizer split = keep_whole;
  if (spec["use_regex"].flag_or(true)) split = split_by_pattern(Pattern(kGpt2Pattern), true, true);
  return [add_space, split = std::move(split)](std::string_view text, const OnWord& on_word) {
    std::string spaced;
    if (add_space && !text.starts_with(' ')) text = spaced.append(" ").append(text);
    std::string chars;
    split(text, [&](std::string_view word) {
      chars.clear();
      append_byte_level_chars(chars, word);
      on_word(chars);
    });
  };
}

PreTokenizer make_metaspace(const Spec& spec, bool starts_text) {
  const std::string scheme = metaspace_scheme(spec);
  return [mark = metaspace_replacement(spec),
          prepend = scheme == "always" || (scheme == "first" && starts_text),
          split = spec["split"].flag_or(true)](std::string_view text, const OnWord& on_word) {
    std::string marked;
    if (prepend && !text.starts_with(' ') && !text.starts_with(mark)) marked = mark;
    for (const char byte : text) byte == ' ' ? marked += mark : marked += byte;
    WordEmitter emitter(marked, on_word);
    for (std::size_t at = marked.find(mark); split && at != std::string::npos;
         at = marked.find(mark, at + 1)) {
      emitter.emit_until(at);
    }
    emitter.emit_until(marked.size());
  };
}

PreTokenizer make_pre_tokenizer_step(const Spec& spec, bool starts_text) {
  const std::string type = spec["type"].text();
  if (type == "Digits") return make_digits(spec);
  if (type == "ByteLevel") return make_byte_level(spec);
  if (type == "BertPreTokenizer") return split_at_spaces(true);
  if (type == "WhitespaceSplit") return split_at_spaces(false);
  if (type == "Whitespace") return make_whitespace();
  if (type == "Metaspace") return make_metaspace(spec, starts_text);
  if (type == "Split") return make_split(spec);
  spec["type"].refuse();
}

/// Runs one text through a `Sequence` of pre-tokenizers.
struct Chain {
  void run(std::span<const PreTokenizer> steps, std::string_view text) {
    if (text.size() > bytes_left) spec.fail(kGrowsTooMuch);
    bytes_left -= text.size();
    if (steps.size() == 1) return steps[0](text, on_word);
    steps[0](text, [this, &steps](std::string_view word) { run(steps.subspan(1), word); });
  }

  const Spec& spec;
  const OnWord& on_word;
  std::size_t bytes_left;
};

}  // namespace

std::string metaspace_replacement(const Spec& spec) {
  std::string mark = spec["replacement"].text();
  if (mark.empty() || mark.size() != character_size(mark[0])) {
    spec["replacement"].fail("expected one character");
  }
  return mark;
}

std::string metaspace_scheme(const Spec& spec) {
  const bool old_setting = spec["add_prefix_space"].flag_or(true);
  std::string scheme = spec["prepend_scheme"].text_or(old_setting ? "always" : "never");
  if (scheme != "always" && scheme != "first" && scheme != "never") spec["prepend_scheme"].refuse();
  return scheme;
}

PreTokenizer make_pre_tokenizer(const Spec& spec, bool starts_text) {
  std::vector<PreTokenizer> steps;
  for (const Spec& step : spec.steps("pretokenizers")) {
    steps.push_back(make_pre_tokenizer_step(step, starts_text));
  }
  if (steps.size() < 2) return steps.empty() ? keep_whole : steps[0];
  return [spec, steps = std::move(steps)](std::string_view text, const OnWord& on_word) {
    Chain{.spec = spec, .on_word = on_word, .bytes_left = max_grown_size(text.size())}.run(steps,
                                                                                           text);
  };
}

}  // namespace lockstep::text

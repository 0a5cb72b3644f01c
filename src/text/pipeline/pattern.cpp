#include "pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdint>

#include "../unicode/unicode.h"
#include "lockstep/base/error.h"

namespace lockstep::text {
namespace {

std::string describe(int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

// PCRE2's \s also matches U+180E; Oniguruma's does not.
std::string to_pcre2(std::string_view regex) {
  std::string out;
  for (std::size_t i = 0; i < regex.size(); ++i) {
    out += regex[i];
    if (regex[i] != '\\' || i + 1 == regex.size()) continue;
    ++i;
    if (regex[i] == 's' || regex[i] == 'S') {
      out += regex[i] == 's' ? "p{White_Space}" : "P{White_Space}";
    } else {
      out += regex[i];
    }
  }
  return out;
}

std::string escape(std::string_view literal) {
  std::string out;
  for (const char byte : literal) {
    if (is_ascii(byte) && std::isalnum(byte) == 0) out += '\\';
    out += byte;
  }
  return out;
}

using MatchContext = std::unique_ptr<pcre2_match_context, void (*)(pcre2_match_context*)>;

// PCRE2's limit on backtracking is fixed, and even a linear pass over a huge word can exceed it.
MatchContext limit_for(std::size_t size) {
  constexpr std::size_t kDefaultSteps = 10'000'000;
  constexpr std::size_t kStepsPerByte = 32;
  const bool is_long = kStepsPerByte * size > kDefaultSteps;
  MatchContext context(is_long ? pcre2_match_context_create(nullptr) : nullptr,
                       pcre2_match_context_free);
  if (context) {
    pcre2_set_match_limit(context.get(), std::min<std::size_t>(kStepsPerByte * size, UINT32_MAX));
  }
  return context;
}

}  // namespace

Pattern::Pattern(std::string_view regex) {
  const std::string source = to_pcre2(regex);
  constexpr auto kOptions = PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C;
  int error = 0;
  PCRE2_SIZE offset = 0;
  code_ = {pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(), kOptions,
                         &error, &offset, nullptr),
           pcre2_code_free};
  if (!code_) throw InputError("cannot compile the pattern {}: {}", regex, describe(error));
  // Where the system forbids the JIT, matching falls back to the interpreter.
  pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
}

Pattern Pattern::from_spec(const Spec& spec) {
  const std::string regex =
      spec.has("String") ? escape(spec["String"].text()) : spec["Regex"].text();
  try {
    return Pattern(regex);
  } catch (const InputError& error) {
    spec.fail(error.what());
  }
}

void Pattern::for_each_match(std::string_view text, const OnMatch& on_match) const {
  if (text.empty()) return;
  const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> data(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  if (!data) throw std::bad_alloc();
  const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(data.get());
  const MatchContext context = limit_for(text.size());
  const auto match = [&](std::size_t from, std::uint32_t options) {
    return pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), from,
                       options | PCRE2_NO_UTF_CHECK, data.get(), context.get());
  };
  std::size_t last_end = std::string_view::npos;
  for (std::size_t from = 0; from <= text.size();) {
    int result = match(from, 0);
    // The interpreter backtracks on the heap.
    if (result == PCRE2_ERROR_JIT_STACKLIMIT) result = match(from, PCRE2_NO_JIT);
    if (result == PCRE2_ERROR_NOMATCH) return;
    if (result < 0) throw InputError("the tokenizer's pattern failed: {}", describe(result));
    if (bounds[1] == last_end) {  // An empty match right after another does not count.
      from += from < text.size() ? character_size(text[from]) : 1;
      continue;
    }
    on_match(bounds[0], bounds[1]);
    from = last_end = bounds[1];
  }
}

}  // namespace lockstep::text

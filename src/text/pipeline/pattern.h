#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string_view>

#include "../files/spec.h"

struct pcre2_real_code_8;

namespace lockstep::text {

/// What Rust's `regex` means by `\w`, for use between square brackets.
inline constexpr std::string_view kWordCharacters =
    R"(\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\x{200C}\x{200D})";

/// A regular expression over valid UTF-8, in the Oniguruma dialect that tokenizer files use.
class Pattern {
 public:
  using OnMatch = std::function<void(std::size_t begin, std::size_t end)>;

  explicit Pattern(std::string_view regex);
  /// Reads `{"String": ...}` or `{"Regex": ...}`.
  static Pattern from_spec(const Spec& spec);

  /// Reports the matches from left to right.
  void for_each_match(std::string_view text, const OnMatch& on_match) const;

 private:
  std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace lockstep::text

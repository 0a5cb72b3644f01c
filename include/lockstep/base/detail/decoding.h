#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

// Where bytes become text. ICU tells the encoding and iconv converts it: ICU's own tables are IBM's
// and Microsoft's, and give other characters for names such as cp949, shift_jis and big5.

namespace lockstep {

inline constexpr std::string_view kUtf8 = "UTF-8";

/// Converts a stream to UTF-8, never substituting a character. A byte-order mark is kept.
class Decoder {
 public:
  /// Takes an iconv name. Throws InputError for an unknown one.
  explicit Decoder(const std::string& encoding);

  /// Moves the whole characters of `bytes` to the end of `text`. False at an invalid byte.
  bool decode(std::string& bytes, std::string& text);

 private:
  std::unique_ptr<void, void (*)(void*)> converter_;
};

/// The bytes that a byte-order mark takes at the start of decoded text, or 0.
inline std::size_t mark_length(std::string_view text) {
  constexpr std::string_view kMark = "\uFEFF";
  return text.starts_with(kMark) ? kMark.size() : 0;
}

// These give iconv names, and an empty one for none. `head` is the start of a file.

/// What the byte-order mark says.
std::string marked_encoding(std::string_view head);

/// UTF-16 or UTF-32 without a mark. The detector offers these for almost any bytes, so `plausible`
/// judges the text that each gives.
std::string unmarked_encoding(std::string_view head,
                              const std::function<bool(std::string_view)>& plausible);

/// The encoding that a user means, who may spell it as Python does. "UTF-16" has no byte order yet.
std::string named_encoding(std::string_view name);

/// The detector's best guess, for advice only: it is often wrong on short or mixed text.
std::string likely_encoding(std::string_view sample);

}  // namespace lockstep

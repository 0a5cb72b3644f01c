#pragma once

#include <fmt/format.h>

#include <iterator>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace lockstep {

/// Markup under construction. Only a format string can add tags: string arguments are always
/// escaped, so escaping cannot be forgotten.
class Html {
 public:
  template <class... Args>
  void add(fmt::format_string<Args...> markup, Args&&... args) {
    append(markup, escaped(args)...);
  }

  [[nodiscard]] std::string finish() && { return std::move(text_); }

 private:
  template <class... Args>
  void append(fmt::string_view markup, const Args&... args) {
    fmt::vformat_to(std::back_inserter(text_), markup, fmt::make_format_args(args...));
  }

  template <class T>
    requires std::is_arithmetic_v<T>
  static T escaped(T number) {
    return number;
  }

  static std::string escaped(std::string_view text);

  std::string text_;
};

/// "2.7183", "6.00e-05", "199,433"
std::string format_metric(double value);

}  // namespace lockstep

#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <utility>

namespace lockstep {

inline constexpr int kExitDone = 0;
inline constexpr int kExitFailed = 1;
inline constexpr int kExitBadInput = 2;
inline constexpr int kExitResumable = 75;

/// Something failed while running. The message is shown to the user as it is.
class Error : public std::runtime_error {
 public:
  template <class... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

/// The job, the data or the model is wrong. The message names the file, line or key.
class InputError : public Error {
 public:
  using Error::Error;
};

}  // namespace lockstep

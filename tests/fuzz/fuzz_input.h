#pragma once

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <vector>

#include "lockstep/base/error.h"
#include "support/scratch.h"

namespace lockstep::testing {

inline std::vector<std::string_view> split(std::string_view text, std::string_view separator) {
  std::vector<std::string_view> parts;
  for (std::size_t end = 0; end != std::string_view::npos;) {
    end = text.find(separator);
    parts.push_back(text.substr(0, end));
    text.remove_prefix(std::min(text.size(), parts.back().size() + separator.size()));
  }
  return parts;
}

/// One input is a preamble, which each program uses in its own way, and then any number of files.
/// A file starts with a line `==> NAME`.
struct FuzzInput {
  explicit FuzzInput(std::string_view bytes) {
    constexpr std::size_t kLongestName = 40;
    const auto parts = split(bytes, "\n==> ");
    preamble = parts.front();
    for (const std::string_view part : std::span(parts).subspan(1)) {
      const std::size_t end = part.find_first_not_of("abcdefghijklmnopqrstuvwxyz_.");
      if (end == 0 || end > kLongestName || part[end] != '\n' || part[0] == '.') continue;
      files.push_back(folder.write(part.substr(0, end), part.substr(end + 1)));
    }
  }

  /// The preamble's byte at `index` as a choice among `count`.
  [[nodiscard]] std::size_t choice(std::size_t index, std::size_t count) const {
    return index < preamble.size() ? static_cast<std::uint8_t>(preamble[index]) % count : 0;
  }

  std::string_view preamble;
  Scratch folder;
  std::vector<fs::path> files;
};

/// An InputError is the one right way to refuse. libFuzzer reports any other exception.
inline int fuzz(const std::uint8_t* data, std::size_t size, void (*read)(const FuzzInput&)) {
  spdlog::set_level(spdlog::level::off);
  const FuzzInput input({reinterpret_cast<const char*>(data), size});
  try {
    read(input);
  } catch (const InputError&) {
    return 0;
  }
  return 0;
}

}  // namespace lockstep::testing

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's entry point.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size);

#pragma once

#include <cstdint>

namespace lockstep {

/// The tokens of a sequence from index `begin` up to, but not including, `end`.
struct TokenSpan {
  std::int32_t begin = 0, end = 0;

  [[nodiscard]] std::int32_t size() const { return end - begin; }
  bool operator==(const TokenSpan&) const = default;
};

}  // namespace lockstep

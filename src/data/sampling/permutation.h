#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "lockstep/base/hash.h"

namespace lockstep::data {

/// A keyed shuffle of 0..size-1 that is computed per index. Checkpoints depend on its values.
class Permutation {
 public:
  Permutation(std::int64_t size, std::uint64_t key)
      : size_(size),
        key_(key),
        half_bits_(std::max<unsigned>(3, (std::bit_width(size_) + 1) / 2)) {}

  /// A Feistel network shuffles a range that is a power of four. Applying it again to results that
  /// fall outside `size` keeps it one-to-one.
  std::int64_t operator()(std::int64_t index) const {
    auto value = static_cast<std::uint64_t>(index);
    do {
      value = feistel(value);
    } while (value >= size_);
    return static_cast<std::int64_t>(value);
  }

 private:
  [[nodiscard]] std::uint64_t feistel(std::uint64_t value) const {
    constexpr std::uint64_t kRounds = 8;
    const std::uint64_t mask = (std::uint64_t{1} << half_bits_) - 1;
    std::uint64_t left = value >> half_bits_;
    std::uint64_t right = value & mask;
    for (std::uint64_t round = 0; round < kRounds; ++round) {
      left ^= mix(mix(key_, round), right) & mask;
      std::swap(left, right);
    }
    return (left << half_bits_) | right;
  }

  std::uint64_t size_;
  std::uint64_t key_;
  unsigned half_bits_;
};

}  // namespace lockstep::data

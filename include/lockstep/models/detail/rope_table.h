#pragma once

#include <cstdint>
#include <vector>

namespace lockstep {

/// What YaRN and LongRoPE do besides changing the frequencies.
struct RopeScaling {
  /// Multiplies the cosines and the sines.
  float attention_factor = 1;
  /// LongRoPE: a sequence of more than `short_length` tokens uses these frequencies instead.
  std::vector<float> long_frequencies;
  std::int64_t short_length = INT64_MAX;
};

struct RopeTable {
  /// Inverse frequencies, one for each pair of the channels that are rotated.
  std::vector<float> frequencies;
  RopeScaling scaling;
};

}  // namespace lockstep

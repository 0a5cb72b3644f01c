#pragma once

#include <algorithm>
#include <cstdint>

// How `gpu::capped_attention` cuts up its scores. The memory estimate uses the same sizes.

namespace lockstep::gpu {

/// Tensor cores need rows of whole 16 bytes.
inline constexpr std::int64_t kScoreAlignment = 8;

/// How many positions' queries a tile takes, given the bytes of one position's scores.
inline std::int64_t score_tile_queries(std::int64_t bytes_per_position) {
  constexpr std::int64_t kTileBytes = 128 << 20;
  // A tile computes the masked scores among its own positions too.
  constexpr std::int64_t kMostQueries = 512;
  return std::clamp(kTileBytes / bytes_per_position / kScoreAlignment * kScoreAlignment,
                    kScoreAlignment, kMostQueries);
}

}  // namespace lockstep::gpu

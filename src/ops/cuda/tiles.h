#pragma once

#include "packs.h"

// The layout of the elementwise kernels. A warp spans 256 columns of one row, and a block's eight
// warps take different rows. A thread keeps its columns, so it can sum them in registers.

namespace lockstep::kernels {

inline constexpr int kTileRows = 8;
inline constexpr int kTileColumns = kWarp * kPack;
inline constexpr int kTileThreads = kTileRows * kWarp;

/// `partial_rows` is 0 for a kernel that sums no columns.
inline Grid tile_grid(int rows, int columns, int partial_rows = 0, int jobs = 1) {
  constexpr int kMostRowBlocks = 65535;
  // With enough blocks to fill the GPU, a warp takes several rows to amortize its setup.
  const int block_rows = kTileRows * (rows >= 4096 ? 4 : 1);
  return {parts_of(columns, kTileColumns),
          partial_rows > 0 ? partial_rows : smaller(parts_of(rows, block_rows), kMostRowBlocks),
          jobs};
}

__device__ inline int tile_slot() { return (block_index() * kWarp) + lane_index(); }
__device__ inline Columns tile_columns(int total) {
  return columns_at(std::int64_t{tile_slot()} * kPack, total);
}
__device__ inline int first_tile_row() {
  return (static_cast<int>(blockIdx.y) * kTileRows) + warp_index();
}
__device__ inline int tile_row_step() { return static_cast<int>(gridDim.y) * kTileRows; }

/// Adds up the warps' sums, and stores them at `offset`. The whole block has to call it.
__device__ inline void store_block_sums(const Floats& own, Columns columns, float* partials,
                                        std::int64_t offset) {
  __shared__ float by_warp[kTileRows][kPack][kWarp];
  LOCKSTEP_EACH(i) by_warp[warp_index()][i][lane_index()] = own[i];
  __syncthreads();
  if (warp_index() == 0) {
    Floats total{};
    for (const auto& sums : by_warp) LOCKSTEP_EACH(i) total[i] += sums[i][lane_index()];
    columns.store<float>(partials, offset, total);
  }
  __syncthreads();  // The next call reuses the shared memory.
}

/// Stores the block's sums as its row of `partials`, which is `width` wide.
__device__ inline void store_partial_row(const Floats& own, Columns columns, float* partials,
                                         int width) {
  store_block_sums(own, columns, partials, std::int64_t{blockIdx.y} * width);
}

}  // namespace lockstep::kernels

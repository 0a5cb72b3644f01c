#include <algorithm>

#include "tiles.h"

namespace lockstep::kernels {
namespace {

constexpr int kSumWarps = 16;

/// One lane per column; the warps split the rows.
__global__ void __launch_bounds__(kSumWarps* kWarp) sum_partials(SumPartials a) {
  __shared__ float by_warp[kSumWarps][kWarp];
  const SumPartials::Job job = a.jobs[blockIdx.y];
  const int column = (block_index() * kWarp) + lane_index();
  float sum = 0;
  for (int fold = 0; fold < job.folds && column < job.columns; ++fold) {
    const float* partials = job.partials + (std::int64_t{fold} * job.columns) + column;
#pragma unroll 4
    for (int row = warp_index(); row < job.rows; row += kSumWarps)
      sum += partials[row * job.stride];
  }
  by_warp[warp_index()][lane_index()] = sum;
  __syncthreads();
  if (warp_index() != 0 || column >= job.columns) return;
  for (int warp = 1; warp < kSumWarps; ++warp) sum += by_warp[warp][lane_index()];
  job.sum[column] = job.accumulate ? job.sum[column] + sum : sum;
}

template <class T>
__global__ void __launch_bounds__(kTileThreads) copy_columns(CopyColumns a) {
  const CopyColumns::Job job = a.jobs[blockIdx.z];
  const Columns columns = tile_columns(job.columns);
  Floats sums{};
  for (int row = first_tile_row(); row < job.rows; row += tile_row_step()) {
    const Packed<T> pack = columns.fetch<T>(job.from, row);
    columns.put(job.to.data, row * job.to.stride, pack);
    sums = sums + widen(pack);
  }
  if (job.partials != nullptr) store_partial_row(sums, columns, job.partials, job.columns);
}

}  // namespace

void launch(const SumPartials& arguments, Stream stream) {
  int columns = 0;
  for (const SumPartials::Job& job : arguments.jobs) columns = std::max(columns, job.columns);
  launch_grid(sum_partials, {parts_of(columns, kWarp), arguments.job_count}, kSumWarps * kWarp,
              stream, arguments);
}

void launch(const CopyColumns& arguments, Stream stream) {
  int rows = 0;
  int columns = 0;
  for (const CopyColumns::Job& job : arguments.jobs) {
    rows = std::max(rows, job.rows);
    columns = std::max(columns, job.columns);
  }
  with_type(arguments.element, [&]<class T>(T) {
    launch_grid(copy_columns<T>,
                tile_grid(rows, columns, arguments.partial_rows, arguments.job_count), kTileThreads,
                stream, arguments);
  });
}

}  // namespace lockstep::kernels

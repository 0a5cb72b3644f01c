#include "reductions.h"
#include "tiles.h"

// Four launches for all tensors, as each stage needs sums over whole tensors from the one before.

namespace lockstep::kernels {
namespace {

constexpr int kTile = Adafactor::kTile;
constexpr int kAverageThreads = 1024;
static_assert(kTile == kTileColumns);

__device__ int column_tiles(const Adafactor::Tensor& t) { return parts_of(t.columns, kTile); }
__device__ int row_tiles(const Adafactor::Tensor& t) { return parts_of(t.rows, kTile); }

/// [column tiles, rows], and after them [row tiles, columns].
__device__ float* row_partials(const Adafactor& a, const Adafactor::Tensor& t) {
  return a.partials + t.first_partial;
}
__device__ float* column_partials(const Adafactor& a, const Adafactor::Tensor& t) {
  return row_partials(a, t) + (std::int64_t{column_tiles(t)} * t.rows);
}

/// This thread's share of its block's tile.
struct Tile {
  int tensor_index;
  Adafactor::Tensor tensor;
  int row_tile, column_tile, first_row, end_row;
  Columns columns;
  float inverse_divisor;

  [[nodiscard]] __device__ std::int64_t start(int row) const {
    return std::int64_t{row} * tensor.columns;
  }
  [[nodiscard]] __device__ Floats gradients(int row) const {
    return columns.load(tensor.gradients, start(row)) * inverse_divisor;
  }
};

__device__ Tile find_tile(const Adafactor& a) {
  const Chunk chunk = a.chunks[block_index()];
  const Adafactor::Tensor tensor = a.tensors[chunk.tensor];
  const int row_tile = chunk.index / column_tiles(tensor);
  const int column_tile = chunk.index % column_tiles(tensor);
  return {chunk.tensor,
          tensor,
          row_tile,
          column_tile,
          (row_tile * kTile) + warp_index(),
          smaller((row_tile + 1) * kTile, tensor.rows),
          columns_at((column_tile * kTile) + (lane_index() * kPack), tensor.columns),
          1 / *a.divisor};
}

__global__ void __launch_bounds__(kTileThreads) sum_squares(Adafactor a) {
  if (*a.skip != 0) return;
  const Tile tile = find_tile(a);
  float* by_row =
      row_partials(a, tile.tensor) + (std::int64_t{tile.column_tile} * tile.tensor.rows);
  Floats by_column{};
  for (int row = tile.first_row; row < tile.end_row; row += kTileRows) {
    const Floats gradients = tile.gradients(row);
    const Floats squares = gradients * gradients;
    by_column = by_column + squares;
    const float sum = reduce_lanes(sum_of(squares), Sum());
    if (lane_index() == 0) by_row[row] = sum;
  }
  store_block_sums(by_column, tile.columns, column_partials(a, tile.tensor),
                   tile.start(tile.row_tile));
}

/// Updates `count` moving averages, each with a mean of `terms` squares. Returns the sum of this
/// thread's new averages.
__device__ float track(const Adafactor& a, float* averages, int count, const float* partials,
                       int tiles, int terms) {
  const float weight = powf(*a.count, a.decay_power);
  float total = 0;
  for (int i = thread_index(); i < count; i += kAverageThreads) {
    float sum = 0;
    for (int tile = 0; tile < tiles; ++tile) sum += partials[(std::int64_t{tile} * count) + i];
    const float newest = (sum / static_cast<float>(terms)) + a.epsilon;
    averages[i] = (averages[i] * (1 - weight)) + (newest * weight);
    total += averages[i];
  }
  return total;
}

/// A block for each tensor.
__global__ void __launch_bounds__(kAverageThreads) update_averages(Adafactor a) {
  if (*a.skip != 0) return;
  const Adafactor::Tensor t = a.tensors[block_index()];
  track(a, t.column_averages, t.columns, column_partials(a, t), row_tiles(t), t.rows);
  if (t.row_averages == nullptr) return;
  const float own =
      track(a, t.row_averages, t.rows, row_partials(a, t), column_tiles(t), t.columns);
  const float total = reduce_block(own, Sum());
  if (thread_index() == 0) a.row_means[block_index()] = total / static_cast<float>(t.rows);
}

/// Calls `work(row, update)` with the unclipped update of each of this thread's rows.
template <class Work>
__device__ __forceinline__ void for_each_update(const Adafactor& a, const Tile& tile,
                                                const Work& work) {
  Floats by_column = tile.columns.load(tile.tensor.column_averages);
  LOCKSTEP_EACH(i) by_column[i] = i < tile.columns.count ? rsqrtf(by_column[i]) : 0.0F;
  const float* row_averages = tile.tensor.row_averages;
  for (int row = tile.first_row; row < tile.end_row; row += kTileRows) {
    const float by_row =
        row_averages != nullptr ? rsqrtf(row_averages[row] / a.row_means[tile.tensor_index]) : 1;
    work(row, tile.gradients(row) * by_row * by_column);
  }
}

__global__ void __launch_bounds__(kTileThreads) measure_update(Adafactor a) {
  if (*a.skip != 0) return;
  float sum = 0;
  for_each_update(a, find_tile(a),
                  [&](int /*row*/, const Floats& update) { sum += sum_of(update * update); });
  sum = reduce_block(sum, Sum());
  if (thread_index() == 0) a.update_squares[block_index()] = sum;
}

template <class T>
__global__ void __launch_bounds__(kTileThreads) apply_update(Adafactor a) {
  if (*a.skip != 0) return;
  const Tile tile = find_tile(a);
  const Adafactor::Tensor& t = tile.tensor;
  float squares = 0;
  for (int i = thread_index(); i < row_tiles(t) * column_tiles(t); i += kTileThreads)
    squares += a.update_squares[t.first_chunk + i];
  const float elements = static_cast<float>(t.rows) * static_cast<float>(t.columns);
  const float rate = a.learning_rate / fmaxf(1, sqrtf(reduce_block(squares, Sum()) / elements));
  const float decay = t.decays ? 1 - (a.learning_rate * a.weight_decay) : 1;
  for_each_update(a, tile, [&](int row, const Floats& update) {
    const Floats values = (tile.columns.load(t.values, tile.start(row)) * decay) - (update * rate);
    tile.columns.store<float>(t.values, tile.start(row), values);
    tile.columns.store<T>(t.operands, tile.start(row), values);
  });
}

}  // namespace

void launch(const Adafactor& arguments, Stream stream) {
  const Grid tiles{arguments.chunk_count};
  switch (arguments.stage) {
    case Adafactor::Stage::kSumSquares:
      return launch_grid(sum_squares, tiles, kTileThreads, stream, arguments);
    case Adafactor::Stage::kUpdateAverages:
      return launch_grid(update_averages, {arguments.tensor_count}, kAverageThreads, stream,
                         arguments);
    case Adafactor::Stage::kMeasureUpdate:
      return launch_grid(measure_update, tiles, kTileThreads, stream, arguments);
    case Adafactor::Stage::kApply:
      return with_type(arguments.element, [&]<class T>(T) {
        launch_grid(apply_update<T>, tiles, kTileThreads, stream, arguments);
      });
  }
}

}  // namespace lockstep::kernels

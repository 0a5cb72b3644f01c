#include "reductions.h"
#include "tiles.h"

// A thread takes eight elements of a head's first half, and their partners in the second half. A
// head's threads are neighbours in a warp, so QK-norm sums by shuffles.

namespace lockstep::kernels {
namespace {

LOCKSTEP_SHARED int lanes_per_head(int head_size) {
  int lanes = 1;
  while (lanes * kPack < head_size / 2) lanes *= 2;
  return lanes;
}

struct Halves {
  Floats low, high;
};

__device__ Halves operator*(const Halves& a, const Halves& b) {
  return {a.low * b.low, a.high * b.high};
}
__device__ Halves operator*(const Halves& a, float factor) {
  return {a.low * factor, a.high * factor};
}
__device__ Halves operator+(const Halves& a, const Halves& b) {
  return {a.low + b.low, a.high + b.high};
}

/// This thread's share of each row.
struct Place {
  Rope::Part part;
  /// Within the head's first half.
  Columns columns;
  /// The head's offset in a row of q, k or v, and half the head size.
  int head_start, half;
  bool rotates;

  template <class T>
  __device__ Halves load(Matrix matrix, int row) const {
    const std::int64_t start = (row * matrix.stride) + head_start;
    const Packed<T> low = columns.fetch<T>(matrix.data, start);
    const Packed<T> high = columns.fetch<T>(matrix.data, start + half);
    return {widen(low), widen(high)};
  }
  template <class T>
  __device__ void store(int row, const Halves& x) const {
    const std::int64_t start = (row * part.to.stride) + head_start;
    columns.store<T>(part.to.data, start, x.low);
    columns.store<T>(part.to.data, start + half, x.high);
  }
  __device__ Halves norm_weight() const {
    return {columns.load(part.norm_weight), columns.load(part.norm_weight, half)};
  }
  __device__ void store_sums(const Halves& sums, float* partials) const {
    const std::int64_t start = (std::int64_t{blockIdx.y} * part.heads * 2 * half) + head_start;
    store_block_sums(sums.low, columns, partials, start);
    store_block_sums(sums.high, columns, partials, start + half);
  }
};

__device__ __forceinline__ Place find_place(const Rope& a) {
  const int lanes = lanes_per_head(a.head_size);
  const int head = tile_slot() / lanes;
  const int half = a.head_size / 2;
  const Columns columns = columns_at(std::int64_t{tile_slot() % lanes} * kPack, half);
  if (head < a.q.heads) return {a.q, columns, head * a.head_size, half, true};
  const int key_head = head - a.q.heads;
  if (key_head < a.k.heads) return {a.k, columns, key_head * a.head_size, half, true};
  const int value_head = key_head - a.k.heads;
  return {a.v, value_head < a.v.heads ? columns : Columns{}, value_head * a.head_size, half, false};
}

__device__ Halves rotate(const Rope& a, const Place& place, int row, const Halves& x) {
  if (!place.rotates) return x;
  const std::int64_t start = std::int64_t{row} * place.half;
  const Floats cosines = place.columns.load(a.cosines, start);
  const Floats sines = place.columns.load(a.sines, start) * (a.backward ? -1.0F : 1.0F);
  return {(x.low * cosines) - (x.high * sines), (x.high * cosines) + (x.low * sines)};
}

__device__ float head_mean(const Rope& a, const Halves& terms) {
  return reduce_lanes(sum_of(terms.low + terms.high), Sum(), lanes_per_head(a.head_size)) /
         static_cast<float>(a.head_size);
}

template <class T, bool kNorm>
__global__ void __launch_bounds__(kTileThreads) rope_forward(Rope a) {
  const Place place = find_place(a);
  for (int row = first_tile_row(); row < a.rows; row += tile_row_step()) {
    Halves x = place.load<T>(place.part.from, row);
    if constexpr (kNorm) x = x * rsqrtf(head_mean(a, x * x) + a.epsilon) * place.norm_weight();
    place.store<T>(row, rotate(a, place, row, x));
  }
}

template <class T, bool kNorm>
__global__ void __launch_bounds__(kTileThreads) rope_backward(Rope a) {
  const Place place = find_place(a);
  Halves bias_sums{};
  [[maybe_unused]] Halves norm_sums{};
  for (int row = first_tile_row(); row < a.rows; row += tile_row_step()) {
    Halves d = rotate(a, place, row, place.load<T>(place.part.from, row));
    if constexpr (kNorm) {
      // The threads of v's heads must join the shuffles, but leave their gradient unchanged.
      const Halves x = place.load<T>(place.part.normalized, row);
      const float inverse_std = rsqrtf(head_mean(a, x * x) + a.epsilon);
      const Halves unit = x * inverse_std;
      const Halves d_unit = d * place.norm_weight();
      const float stretch = head_mean(a, d_unit * unit);
      norm_sums = norm_sums + (d * unit);
      if (place.rotates) d = (d_unit + (unit * -stretch)) * inverse_std;
    }
    place.store<T>(row, d);
    bias_sums = bias_sums + d;
  }
  if (a.partial_rows == 0) return;
  place.store_sums(bias_sums, place.part.bias_partials);
  if constexpr (kNorm) place.store_sums(norm_sums, place.part.norm_partials);
}

}  // namespace

void launch(const Rope& arguments, Stream stream) {
  const int heads = arguments.q.heads + arguments.k.heads + arguments.v.heads;
  const Grid grid = tile_grid(arguments.rows, heads * lanes_per_head(arguments.head_size) * kPack,
                              arguments.partial_rows);
  with_type(arguments.element, [&]<class T>(T) {
    const bool norm = arguments.q.norm_weight != nullptr;
    const auto forward = norm ? rope_forward<T, true> : rope_forward<T, false>;
    const auto backward = norm ? rope_backward<T, true> : rope_backward<T, false>;
    launch_grid(arguments.backward ? backward : forward, grid, kTileThreads, stream, arguments);
  });
}

}  // namespace lockstep::kernels

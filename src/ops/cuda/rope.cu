#include "reductions.h"
#include "tiles.h"

// A thread takes eight elements of a head's first half, and their partners in the second half.
// Where RoPE leaves the end of a head alone, that end is halved in the same way, for further
// threads. A head's threads are neighbours in a warp, so QK-norm sums by shuffles.

namespace lockstep::kernels {
namespace {

LOCKSTEP_SHARED int lanes_per_head(const Rope& a) {
  const int needed =
      parts_of(a.rotated / 2, kPack) + parts_of((a.head_size - a.rotated) / 2, kPack);
  int lanes = 1;
  while (lanes < needed) lanes *= 2;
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
  /// Within the head. Their partners are `half` further on.
  Columns columns;
  int head, half;
  bool is_value, rotates;

  __device__ std::int64_t start_in(const Rope::Heads& heads, int row) const {
    return (row * heads.row_stride) + (std::int64_t{head} * heads.head_stride);
  }
  template <class T>
  __device__ Halves load(const Rope::Heads& heads, int row) const {
    const std::int64_t start = start_in(heads, row);
    const Packed<T> low = columns.fetch<T>(heads.data, start);
    const Packed<T> high = columns.fetch<T>(heads.data, start + half);
    return {widen(low), widen(high)};
  }
  template <class T>
  __device__ void store(int row, const Halves& x) const {
    const std::int64_t start = start_in(part.to, row);
    columns.store<T>(part.to.data, start, x.low);
    columns.store<T>(part.to.data, start + half, x.high);
  }
  __device__ Halves norm_weight() const {
    return {columns.load(part.norm_weight), columns.load(part.norm_weight, half)};
  }
  __device__ void store_sums(const Halves& sums, float* partials, int head_size) const {
    const std::int64_t start = ((std::int64_t{blockIdx.y} * part.heads) + head) * head_size;
    store_block_sums(sums.low, columns, partials, start);
    store_block_sums(sums.high, columns, partials, start + half);
  }
};

__device__ __forceinline__ Place find_place(const Rope& a) {
  const int lanes = lanes_per_head(a);
  const int head = tile_slot() / lanes;
  const int lane = tile_slot() % lanes;
  const int rotating_lanes = parts_of(a.rotated / 2, kPack);
  const bool rotates = lane < rotating_lanes;
  const int start = rotates ? 0 : a.rotated;
  const int half = (rotates ? a.rotated : a.head_size - a.rotated) / 2;
  const Columns columns = columns_at(
      start + (std::int64_t{rotates ? lane : lane - rotating_lanes} * kPack), start + half);
  if (head < a.q.heads) return {a.q, columns, head, half, false, rotates};
  const int key_head = head - a.q.heads;
  if (key_head < a.k.heads) return {a.k, columns, key_head, half, false, rotates};
  const int value_head = key_head - a.k.heads;
  return {a.v, value_head < a.v.heads ? columns : Columns{}, value_head, half, true, false};
}

__device__ Halves rotate(const Rope& a, const Place& place, int row, const Halves& x) {
  if (!place.rotates) return x;
  const std::int64_t start = std::int64_t{row} * place.half;
  const Floats cosines = place.columns.load(a.cosines, start);
  const Floats sines = place.columns.load(a.sines, start) * (a.backward ? -1.0F : 1.0F);
  return {(x.low * cosines) - (x.high * sines), (x.high * cosines) + (x.low * sines)};
}

__device__ float head_mean(const Rope& a, const Halves& terms) {
  return reduce_lanes(sum_of(terms.low + terms.high), Sum(), lanes_per_head(a)) /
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
      if (!place.is_value) d = (d_unit + (unit * -stretch)) * inverse_std;
    }
    place.store<T>(row, d);
    bias_sums = bias_sums + d;
  }
  if (a.partial_rows == 0) return;
  place.store_sums(bias_sums, place.part.bias_partials, a.head_size);
  if constexpr (kNorm) place.store_sums(norm_sums, place.part.norm_partials, a.head_size);
}

}  // namespace

void launch(const Rope& arguments, Stream stream) {
  const int heads = arguments.q.heads + arguments.k.heads + arguments.v.heads;
  const Grid grid =
      tile_grid(arguments.rows, heads * lanes_per_head(arguments) * kPack, arguments.partial_rows);
  with_type(arguments.element, [&]<class T>(T) {
    const bool norm = arguments.q.norm_weight != nullptr;
    const auto forward = norm ? rope_forward<T, true> : rope_forward<T, false>;
    const auto backward = norm ? rope_backward<T, true> : rope_backward<T, false>;
    launch_grid(arguments.backward ? backward : forward, grid, kTileThreads, stream, arguments);
  });
}

}  // namespace lockstep::kernels

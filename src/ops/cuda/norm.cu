#include "packs.h"
#include "reductions.h"

// One block per row. Each thread holds its first eight columns in registers, which covers rows up
// to 4,096 wide; it rereads any further columns from the cache.

namespace lockstep::kernels {
namespace {

constexpr int kMostThreads = 512;

/// Calls `work(columns, is_first)` for each of this thread's packs of a row.
template <class Work>
__device__ __forceinline__ void for_own_columns(int total, const Work& work) {
  const int first = thread_index() * kPack;
  work(columns_at(first, total), true);
#pragma unroll 1
  for (int at = first + (thread_count() * kPack); at < total; at += thread_count() * kPack)
    work(columns_at(at, total), false);
}

/// Subtracts the mean. Out-of-range columns stay zero.
__device__ Floats centre(Floats x, float mean, Columns columns) {
  LOCKSTEP_EACH(i) x[i] = i < columns.count ? x[i] - mean : 0.0F;
  return x;
}

template <class T>
__global__ void __launch_bounds__(kMostThreads) norm_forward(NormForward a) {
  const int row = block_index();
  const std::int64_t start = std::int64_t{row} * a.columns;
  const auto width = static_cast<float>(a.columns);
  Floats held;
  float total = 0;
  for_own_columns(a.columns, [&](Columns columns, bool is_first) {
    const Packed<T> branch = columns.fetch<T>(a.branch, start);
    const Floats x = columns.load(a.residual, start) + drop(widen(branch), a.mask, row, columns);
    columns.store<float>(a.sum, start, x);
    if (is_first) held = x;
    total += sum_of(x);
  });
  const float mean = a.mean != nullptr ? reduce_block(total, Sum()) / width : 0;
  const auto centred = [&](Columns columns, bool is_first) {
    return centre(is_first ? held : columns.load(a.sum != nullptr ? a.sum : a.residual, start),
                  mean, columns);
  };
  float squares = 0;
  for_own_columns(a.columns, [&](Columns columns, bool is_first) {
    const Floats x = centred(columns, is_first);
    squares += sum_of(x * x);
  });
  const float inverse_std = rsqrtf((reduce_block(squares, Sum()) / width) + a.epsilon);
  for_own_columns(a.columns, [&](Columns columns, bool is_first) {
    const Floats y =
        (centred(columns, is_first) * inverse_std * columns.load(a.weight)) + columns.load(a.bias);
    columns.store<T>(a.y, start, y);
    columns.store<float>(a.y_fp32, start, y);
  });
  if (thread_index() != 0) return;
  a.inverse_std[row] = inverse_std;
  if (a.mean != nullptr) a.mean[row] = mean;
}

/// A thread's sums over its block's rows: in registers for its first pack, else in global memory.
class ColumnSums {
 public:
  __device__ ColumnSums(float* partials, int width)
      : partials_(partials), start_(std::int64_t{block_index()} * width) {}

  __device__ void add(const Floats& terms, Columns columns, bool is_first, int row) {
    if (is_first) {
      held_ = held_ + terms;
    } else {
      const float* so_far = row == block_index() ? nullptr : partials_;
      columns.store<float>(partials_, start_, columns.load(so_far, start_) + terms);
    }
  }
  __device__ void finish(Columns first) const { first.store<float>(partials_, start_, held_); }

 private:
  float* partials_;
  std::int64_t start_;
  Floats held_{};
};

struct RowPack {
  Floats unit, dy, later;
};

template <class T>
__device__ __forceinline__ RowPack read_row(const NormBackward& a, int row, Columns columns) {
  const std::int64_t start = std::int64_t{row} * a.columns;
  const Packed<T> dy = columns.fetch<T>(a.dy, start);
  const Packed<T> rounded = columns.fetch<T>(a.later_rounded, start);
  const Packed<T> remainder = columns.fetch<T>(a.later_remainder, start);
  const Floats x = columns.load(a.sum, start);
  const Floats dy_fp32 = columns.load(a.dy_fp32, start);
  const Floats later = columns.load(a.later, start);
  return {centre(x, a.mean != nullptr ? a.mean[row] : 0, columns) * a.inverse_std[row],
          widen(dy) + dy_fp32, widen(rounded) + widen(remainder) + later};
}

template <class T>
__global__ void __launch_bounds__(kMostThreads) norm_backward(NormBackward a) {
  const auto width = static_cast<float>(a.columns);
  const Columns first = columns_at(std::int64_t{thread_index()} * kPack, a.columns);
  ColumnSums weight_sums(a.weight_partials, a.columns);
  ColumnSums bias_sums(a.bias_partials, a.columns);
  ColumnSums branch_sums(a.branch_partials, a.columns);
  for (int row = block_index(); row < a.rows; row += block_count()) {
    const RowPack held = read_row<T>(a, row, first);
    float sums[2] = {};
    for_own_columns(a.columns, [&](Columns columns, bool is_first) {
      const RowPack in = is_first ? held : read_row<T>(a, row, columns);
      const Floats d_unit = in.dy * columns.load(a.weight);
      sums[0] += sum_of(d_unit);
      sums[1] += sum_of(d_unit * in.unit);
      weight_sums.add(in.dy * in.unit, columns, is_first, row);
      bias_sums.add(in.dy, columns, is_first, row);
    });
    reduce_block(sums, Sum());
    const float shift = a.mean != nullptr ? sums[0] / width : 0;
    const float stretch = sums[1] / width;
    const std::int64_t start = std::int64_t{row} * a.columns;
    for_own_columns(a.columns, [&](Columns columns, bool is_first) {
      const RowPack in = is_first ? held : read_row<T>(a, row, columns);
      const Floats d_unit = centre(in.dy * columns.load(a.weight), shift, columns);
      const Floats d_sum = ((d_unit - (in.unit * stretch)) * a.inverse_std[row]) + in.later;
      const Floats d_branch = drop(d_sum, a.mask, row, columns);
      const Packed<T> rounded = narrow<T>(d_branch);
      columns.store<float>(a.d_sum, start, d_sum);
      columns.put(a.d_branch, start, rounded);
      columns.store<T>(a.d_remainder, start, d_sum - widen(rounded));
      branch_sums.add(d_branch, columns, is_first, row);
    });
  }
  weight_sums.finish(first);
  bias_sums.finish(first);
  branch_sums.finish(first);
}

}  // namespace

void launch(const NormForward& arguments, Stream stream) {
  with_type(arguments.element, [&]<class T>(T) {
    launch_grid(norm_forward<T>, {arguments.rows}, threads_for(arguments.columns, kMostThreads),
                stream, arguments);
  });
}

void launch(const NormBackward& arguments, Stream stream) {
  const int blocks = arguments.partial_rows > 0 ? arguments.partial_rows : arguments.rows;
  with_type(arguments.element, [&]<class T>(T) {
    launch_grid(norm_backward<T>, {blocks}, threads_for(arguments.columns, kMostThreads), stream,
                arguments);
  });
}

}  // namespace lockstep::kernels

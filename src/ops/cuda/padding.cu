#include <algorithm>

#include "tiles.h"

namespace lockstep::kernels {
namespace {

template <class T>
__device__ void write_bias(const PadRows& a) {
  const Columns columns = tile_columns(a.bias_columns);
  const std::int32_t* offsets = a.jobs[0].offsets;
  for (int sequence = first_tile_row(); sequence < a.sequences; sequence += tile_row_step()) {
    const int length = offsets[sequence + 1] - offsets[sequence];
    Floats bias;
    LOCKSTEP_EACH(i) bias[i] = columns.first + i < length ? 0.0F : -INFINITY;
    columns.store<T>(a.bias, std::int64_t{sequence} * a.bias_columns, bias);
  }
}

/// blockIdx.z selects the job. One extra z index writes the attention bias.
template <class T>
__global__ void __launch_bounds__(kTileThreads) pad_rows(PadRows a) {
  if (static_cast<int>(blockIdx.z) == a.job_count) return write_bias<T>(a);
  const PadRows::Job job = a.jobs[blockIdx.z];
  const Columns columns = tile_columns(job.columns);
  for (int row = first_tile_row(); row < a.sequences * job.longest; row += tile_row_step()) {
    const int sequence = row / job.longest;
    const int packed_row = job.offsets[sequence] + (row % job.longest);
    const bool is_padding = packed_row >= job.offsets[sequence + 1];
    const std::int64_t start = std::int64_t{row} * job.columns;
    if (!a.unpad) {
      columns.put(job.padded, start,
                  is_padding ? Packed<T>{} : columns.fetch<T>(job.packed, packed_row));
    } else if (!is_padding) {
      columns.put(job.packed.data, packed_row * job.packed.stride,
                  columns.fetch<T>(job.padded, start));
    }
  }
}

}  // namespace

void launch(const PadRows& arguments, Stream stream) {
  int longest = 0;
  int columns = arguments.bias_columns;
  for (const PadRows::Job& job : arguments.jobs) {
    longest = std::max(longest, job.longest);
    columns = std::max(columns, job.columns);
  }
  const int jobs = arguments.job_count + (arguments.bias != nullptr ? 1 : 0);
  with_type(arguments.element, [&]<class T>(T) {
    launch_grid(pad_rows<T>, tile_grid(arguments.sequences * longest, columns, 0, jobs),
                kTileThreads, stream, arguments);
  });
}

}  // namespace lockstep::kernels

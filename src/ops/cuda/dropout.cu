#include "tiles.h"

namespace lockstep::kernels {
namespace {

template <class In, class Out>
__global__ void __launch_bounds__(kTileThreads) dropout(Dropout a) {
  const Columns columns = tile_columns(a.columns);
  for (int row = first_tile_row(); row < a.rows; row += tile_row_step()) {
    const std::int64_t start = std::int64_t{row} * a.columns;
    const Packed<In> x = columns.fetch<In>(a.x, start);
    const Floats residual = columns.load(a.residual, start);
    columns.store<Out>(a.y, start, drop(widen(x), a.mask, row, columns) + residual);
  }
}

}  // namespace

void launch(const Dropout& arguments, Stream stream) {
  with_type(arguments.input_element, [&]<class In>(In) {
    with_type(arguments.output_element, [&]<class Out>(Out) {
      launch_grid(dropout<In, Out>, tile_grid(arguments.rows, arguments.columns), kTileThreads,
                  stream, arguments);
    });
  });
}

}  // namespace lockstep::kernels

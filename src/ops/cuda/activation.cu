#include "tiles.h"

namespace lockstep::kernels {
namespace {

using arithmetic::Function;

struct ActivatedPack {
  Floats x, value, derivative;

  template <Function kFunction>
  LOCKSTEP_SHARED void run() {
    LOCKSTEP_EACH(i) {
      const arithmetic::Activated result = arithmetic::activate<kFunction>(x.values[i]);
      value.values[i] = result.value;
      derivative.values[i] = result.derivative;
    }
  }
};

__device__ __forceinline__ ActivatedPack activate(Function function, const Floats& x) {
  ActivatedPack pack{x, {}, {}};
  arithmetic::with_function(function, pack);
  return pack;
}

template <class T>
__global__ void __launch_bounds__(kTileThreads) activation_forward(ActivationForward a) {
  const Columns columns = tile_columns(a.columns);
  for (int row = first_tile_row(); row < a.rows; row += tile_row_step()) {
    const Packed<T> x = columns.fetch<T>(a.x, row);
    const Packed<T> factor = columns.fetch<T>(a.factor, row);
    Floats y = activate(a.function, widen(x) + columns.load(a.x_bias)).value;
    if (a.factor.data != nullptr) y = y * (widen(factor) + columns.load(a.factor_bias));
    columns.store<T>(a.y, row, y);
  }
}

template <class T>
__global__ void __launch_bounds__(kTileThreads) activation_backward(ActivationBackward a) {
  const ActivationForward& f = a.forward;
  const Columns columns = tile_columns(f.columns);
  Floats x_sums{};
  Floats factor_sums{};
  for (int row = first_tile_row(); row < f.rows; row += tile_row_step()) {
    const Packed<T> x = columns.fetch<T>(f.x, row);
    const Packed<T> packed_factor = columns.fetch<T>(f.factor, row);
    const Floats dy = widen(columns.fetch<T>(a.dy, row));
    const ActivatedPack activated = activate(f.function, widen(x) + columns.load(f.x_bias));
    Floats y = activated.value;
    Floats dx = dy * activated.derivative;
    if (f.factor.data != nullptr) {
      const Floats factor = widen(packed_factor) + columns.load(f.factor_bias);
      const Floats d_factor = dy * y;
      columns.store<T>(a.d_factor, row, d_factor);
      factor_sums = factor_sums + d_factor;
      y = y * factor;
      dx = dx * factor;
    }
    columns.store<T>(a.dx, row, dx);
    columns.store<T>(f.y, row, y);
    x_sums = x_sums + dx;
  }
  if (a.x_partials != nullptr) store_partial_row(x_sums, columns, a.x_partials, f.columns);
  if (a.factor_partials != nullptr)
    store_partial_row(factor_sums, columns, a.factor_partials, f.columns);
}

}  // namespace

void launch(const ActivationForward& arguments, Stream stream) {
  with_type(arguments.element, [&]<class T>(T) {
    launch_grid(activation_forward<T>, tile_grid(arguments.rows, arguments.columns), kTileThreads,
                stream, arguments);
  });
}

void launch(const ActivationBackward& arguments, Stream stream) {
  const ActivationForward& forward = arguments.forward;
  with_type(forward.element, [&]<class T>(T) {
    launch_grid(activation_backward<T>,
                tile_grid(forward.rows, forward.columns, arguments.partial_rows), kTileThreads,
                stream, arguments);
  });
}

}  // namespace lockstep::kernels

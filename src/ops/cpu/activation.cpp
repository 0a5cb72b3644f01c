#include "lockstep/ops/detail/mlp_activation.h"

#include <ATen/Parallel.h>

#include <algorithm>

#include "../activation_function.h"
#include "lockstep/base/rounding.h"
#include "vectorized.h"

namespace lockstep::cpu {
namespace {

using arithmetic::activate;
using arithmetic::Activated;
using arithmetic::Function;

/// A range of columns in one row. `factor` is null in an MLP without a gate.
struct Inputs {
  const float *x, *factor, *x_bias, *factor_bias;
  std::int64_t count;
};

struct ForwardLoop {
  Inputs in;
  float* y;

  template <Function kFunction>
  LOCKSTEP_SHARED void run() const {
    const Inputs p = in;
    float* out = y;
    if (p.factor == nullptr) {
#pragma omp simd
      for (std::int64_t i = 0; i < p.count; ++i)
        out[i] = activate<kFunction>(p.x[i] + p.x_bias[i]).value;
      return;
    }
#pragma omp simd
    for (std::int64_t i = 0; i < p.count; ++i)
      out[i] = activate<kFunction>(p.x[i] + p.x_bias[i]).value * (p.factor[i] + p.factor_bias[i]);
  }
};

/// Overwrites `dy` with y, which is free as that cache line is already loaded.
struct BackwardLoop {
  Inputs in;
  float *dy, *dx, *d_factor;

  template <Function kFunction>
  LOCKSTEP_SHARED void run() const {
    const BackwardLoop l = *this;
    if (l.in.factor == nullptr) {
#pragma omp simd
      for (std::int64_t i = 0; i < l.in.count; ++i) element<kFunction, false>(l, i);
      return;
    }
#pragma omp simd
    for (std::int64_t i = 0; i < l.in.count; ++i) element<kFunction, true>(l, i);
  }

  template <Function kFunction, bool kGated>
  LOCKSTEP_SHARED static void element(BackwardLoop l, std::int64_t i) {
    const Activated activated = activate<kFunction>(l.in.x[i] + l.in.x_bias[i]);
    const float factor = kGated ? l.in.factor[i] + l.in.factor_bias[i] : 1;
    const float d = l.dy[i];
    if constexpr (kGated) l.d_factor[i] = d * activated.value;
    l.dx[i] = d * factor * activated.derivative;
    l.dy[i] = activated.value * factor;
  }
};

LOCKSTEP_VECTORIZED void forward_row(Function function, ForwardLoop loop) {
  arithmetic::with_function(function, loop);
}

LOCKSTEP_VECTORIZED void backward_row(Function function, BackwardLoop loop, float* x_sums,
                                      float* factor_sums) {
  arithmetic::with_function(function, loop);
  if (x_sums != nullptr) add_row(x_sums, loop.dx, loop.in.count);
  if (factor_sums != nullptr) add_row(factor_sums, loop.d_factor, loop.in.count);
}

/// The inputs upcast to fp32, with zeros for a missing bias.
class Fp32Inputs {
 public:
  explicit Fp32Inputs(const MlpActivation& p)
      : x_(p.x),
        factor_(p.factor),
        x_bias_(or_zeros(p.x_bias, p.x)),
        factor_bias_(or_zeros(p.factor_bias, p.factor)) {}

  [[nodiscard]] Inputs row(std::int64_t index, std::int64_t column, std::int64_t count) const {
    return {x_.row(index, column), factor_.row(index, column), x_bias_.row(0, column),
            factor_bias_.row(0, column), count};
  }

 private:
  static at::Tensor or_zeros(const at::Tensor& bias, const at::Tensor& x) {
    return bias.defined() || !x.defined() ? bias : x.new_zeros({x.size(1)}, at::kFloat);
  }

  Fp32Rows x_, factor_, x_bias_, factor_bias_;
};

at::Tensor run_forward(const MlpActivation& p) {
  const Fp32Inputs in(p);
  const Fp32Rows y(p.x.new_empty(p.x.sizes(), at::kFloat));
  const std::int64_t columns = p.x.size(1);
  at::parallel_for(0, p.x.size(0), row_grain(columns), [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t row = begin; row < end; ++row)
      forward_row(function_of(p.kind), {in.row(row, 0, columns), y.row(row)});
  });
  return y.tensor().to(p.x.scalar_type());
}

void run_backward(const MlpActivation& p, const at::Tensor& narrow_dy,
                  const MlpActivationGradients& gradients, bool restore_y) {
  // Threads split the columns, so the order of each column's sum is the same for any thread count.
  constexpr std::int64_t kPanel = 64;
  const Fp32Inputs in(p);
  const Fp32Rows dy(narrow_dy);
  const Fp32Rows dx(gradients.x);
  const Fp32Rows d_factor(gradients.factor);
  const Fp32Rows x_sums(zeros_for(gradients.x_bias));
  const Fp32Rows factor_sums(zeros_for(gradients.factor_bias));
  const std::int64_t rows = p.x.size(0);
  const std::int64_t columns = p.x.size(1);
  const auto run_panels = [&](std::int64_t begin, std::int64_t end) {
    const std::int64_t first = begin * kPanel;
    const std::int64_t count = std::min(columns, end * kPanel) - first;
    for (std::int64_t row = 0; row < rows; ++row) {
      backward_row(function_of(p.kind),
                   {in.row(row, first, count), dy.row(row, first), dx.row(row, first),
                    d_factor.row(row, first)},
                   x_sums.row(0, first), factor_sums.row(0, first));
    }
  };
  at::parallel_for(0, divide_up(columns, kPanel), row_grain((rows + 1) * kPanel), run_panels);
  dx.write_back();
  d_factor.write_back();
  if (restore_y) dy.write_back();
  gradients.x_bias.write(x_sums.tensor());
  gradients.factor_bias.write(factor_sums.tensor());
}

/// `ActivationOp` takes any shape.
at::Tensor as_rows(const at::Tensor& x) {
  return x.defined() ? x.contiguous().view({-1, x.dim() > 0 ? x.size(-1) : 1}) : x;
}

at::Tensor gated_forward(Activation kind, const at::Tensor& x, const at::Tensor& factor) {
  return run_forward({kind, as_rows(x), as_rows(factor)}).view(x.sizes());
}

GatedGradients gated_backward(Activation kind, const at::Tensor& x, const at::Tensor& factor,
                              const at::Tensor& dy) {
  GatedGradients d{x.new_empty(x.sizes()), factor.defined() ? x.new_empty(x.sizes()) : factor};
  run_backward({kind, as_rows(x), as_rows(factor)}, as_rows(dy), {as_rows(d.x), as_rows(d.factor)},
               /*restore_y=*/false);
  return d;
}

}  // namespace

MlpActivationOp mlp_activation() {
  return {[](const Ops& /*ops*/, const MlpActivation& problem) { return run_forward(problem); },
          [](const Ops& /*ops*/, const MlpActivation& problem, const at::Tensor& dy,
             const MlpActivationGradients& gradients,
             bool restore_y) { run_backward(problem, dy, gradients, restore_y); }};
}

ActivationOp activation() {
  return {[](Activation kind, const at::Tensor& x) { return gated_forward(kind, x, {}); },
          [](Activation kind, const at::Tensor& x, const at::Tensor& dy) {
            return gated_backward(kind, x, {}, dy).x;
          },
          gated_forward, gated_backward};
}

}  // namespace lockstep::cpu

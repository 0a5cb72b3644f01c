#include "lockstep/ops/dropout.h"

#include <ATen/Parallel.h>

#include "row_dropout.h"
#include "vectorized.h"

namespace lockstep::cpu {
namespace {

using namespace arithmetic;

LOCKSTEP_VECTORIZED void drop_row(const float* x, const float* residual, float* y, int columns,
                                  std::uint32_t key, DropRate rate) {
  if (residual == nullptr) {
#pragma omp simd
    for (int i = 0; i < columns; ++i) y[i] = x[i] * dropout_factor(key, i, rate);
  } else {
#pragma omp simd
    for (int i = 0; i < columns; ++i) y[i] = (x[i] * dropout_factor(key, i, rate)) + residual[i];
  }
}

LOCKSTEP_VECTORIZED void add_rows(const float* x, const float* residual, float* y, int columns) {
#pragma omp simd
  for (int i = 0; i < columns; ++i) y[i] = x[i] + residual[i];
}

}  // namespace

void RowDropout::apply(std::int64_t row, const float* x, const float* residual, float* y,
                       int columns) const {
  if (keys_ == nullptr && residual != nullptr) return add_rows(x, residual, y, columns);
  drop_row(x, residual, y, columns, keys_ != nullptr ? keyed_bits(keys_[row], site_) : 0, rate_);
}

at::Tensor dropout(const at::Tensor& x, const DropoutMask& mask, const at::Tensor& residual,
                   at::ScalarType dtype) {
  const Fp32Rows input(x.contiguous());
  const Fp32Rows added(residual.defined() ? residual.contiguous() : residual);
  const Fp32Rows output(x.new_empty(x.sizes(), at::kFloat));
  const RowDropout drop(mask);
  const auto columns = static_cast<int>(x.size(1));
  at::parallel_for(0, x.size(0), row_grain(columns), [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t row = begin; row < end; ++row)
      drop.apply(row, input.row(row), added.row(row), output.row(row), columns);
  });
  return output.tensor().to(dtype);
}

}  // namespace lockstep::cpu
